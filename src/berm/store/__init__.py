"""Where state is kept: the state file, its journal and history, locks, encryption and the backends."""
