"""Runs day-2 plans. `conductor` is the entrance; resources are changed only through a `stage.Stage`."""
