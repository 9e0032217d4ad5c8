"""Provider binaries, over plugin protocols 5 and 6."""
