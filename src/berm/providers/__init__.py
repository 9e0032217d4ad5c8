"""Providers: plugin binaries, and those that run inside Berm. `catalog` is the way in."""
