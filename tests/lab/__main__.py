"""Installs the named groups of the lab ahead of their use, or all of them."""

import sys

from tests.lab.install import GROUPS, install, lab_home

if __name__ == "__main__":
    for group in sys.argv[1:] or GROUPS:
        if group not in GROUPS:
            sys.exit(f"The lab has no group {group}. Choose from: {', '.join(GROUPS)}.")
        print(f"{group}: {install(group, lab_home())}", flush=True)
