"""Encryption of everything Berm stores, in the format that OpenTofu reads and writes."""
