"""State in a PostgreSQL table, locked with advisory locks."""

from berm.store.backends.pg.backend import connect

__all__ = ["connect"]
