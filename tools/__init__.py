"""Development tools that measure Berm against its peers. They run in the lab and are not part of the package."""
