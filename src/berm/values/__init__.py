"""Types and values, with conversion and codecs. `core` says how a value is represented."""
