"""One directory with its configuration, providers and state. Every interface works through `Workspace`."""
