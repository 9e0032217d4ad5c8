"""The places that hold state. Each moves bytes and takes a lock; what the bytes mean is decided above."""
