"""Berm: infrastructure as code that plans against live state and rolls back."""
