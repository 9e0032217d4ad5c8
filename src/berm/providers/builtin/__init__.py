"""Providers that run inside Berm."""
