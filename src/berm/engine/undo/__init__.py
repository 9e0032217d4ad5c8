"""Putting back what an apply changed: what can be undone, in what order, and doing it."""
