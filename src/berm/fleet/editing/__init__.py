"""Changes to source text that leave every other byte as it was."""
