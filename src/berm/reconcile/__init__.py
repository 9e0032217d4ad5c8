"""Finds what changed outside Berm, and keeps a configuration applied with nobody watching."""
