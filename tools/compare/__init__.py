"""Runs Berm and OpenTofu on one configuration and finds where they differ. `session.compare` is the way in."""
