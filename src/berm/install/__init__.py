"""Finds, downloads and verifies the providers and modules that a configuration needs."""
