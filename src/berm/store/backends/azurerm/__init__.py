"""State in an Azure Storage blob, locked with a lease."""

from berm.store.backends.azurerm.backend import connect

__all__ = ["connect"]
