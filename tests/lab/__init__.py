"""The lab: real programs and servers to test against, all on loopback. See docs/testing.md."""
