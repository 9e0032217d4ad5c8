"""What Berm knows of resource types that no schema says: one data file per provider, read by `facts`."""
