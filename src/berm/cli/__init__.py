"""The `berm` command: parses arguments, calls a `Workspace`, and prints the result."""
