"""The function library. `signature` says what a function is; `library` finds one by name."""
