"""Applies generated edits to a fake cloud, with a failure or a crash at every step, and checks what Berm promises."""
