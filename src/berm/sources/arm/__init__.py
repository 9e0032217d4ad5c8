"""Bicep files and ARM templates as modules."""
