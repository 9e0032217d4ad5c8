"""`berm test`: runs test files against real or mocked providers, and cleans up after them."""
