"""What the manual shows and no test can run, each with its reason. Keep these short: all else must run."""

BLOCKS = {
    ("docs/architecture.md", "plugin (gRPC"): "a diagram",
    ("docs/saved-plans.md", "berm-plan FORMAT_VERSION"): "a line's layout, in placeholders",
    (
        "docs/testing.md",
        "scripts/bench",
    ): "minutes of benchmarks, and checkouts that CI lacks",
    ("docs/fleet.md", "tools.bench.fleet"): "a benchmark against a library that is not installed",
}
"""By page, and a part of the block's text."""

COMMANDS = {
    "az ": "needs an Azure account",
    "aws cloudformation ": "the lab has no AWS CLI",
    "gh ": "needs GitHub",
    "kubectl kudo ": "conda-forge has no KUDO",
    "podman ": "the lab has no container engine",
    "pip install ": "would change the tests' own environment; tests/packaging installs",
    "scripts/test": "is what runs these tests",
}
"""By how they start. The rest of their block is run."""


def is_excused(block):
    return any(page == block.page and part in block.text for page, part in BLOCKS)
