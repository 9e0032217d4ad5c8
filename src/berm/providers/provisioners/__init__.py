"""The built-in provisioners: `local-exec`, and `remote-exec` and `file` over SSH. `table` finds them by name."""
