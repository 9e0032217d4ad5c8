"""The expression language: its compiler and its function library."""
