"""Makes real configurations fail at their last step, and has OpenTofu judge the rollback."""
