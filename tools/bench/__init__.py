"""Times Berm and its peers in turn on the same work. Linux only: it reads the kernel's accounts of each process."""
