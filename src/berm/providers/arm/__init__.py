"""Azure deployment stacks, planned with what-if."""
