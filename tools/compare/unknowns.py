"""Tells the values that may differ between two applies from those that may not.

A value may differ only if the plan did not know it, and even then its kind must match. A wrong value that was
computed from such a one is still caught, by the other tool's second plan on the same state.
"""


def hide_unknowns(value, planned, unknown):
    """Replace each part of an applied `value` by its kind, where the plan's `after_unknown` mask says so."""
    if not _count_unknowns(unknown):
        return value
    if _is_typed(value) and not (isinstance(unknown, dict) and _is_typed((planned or {}) | unknown)):
        return {"type": value["type"], "value": hide_unknowns(value["value"], planned, unknown)}
    if unknown is True:
        return f"(unknown {_kind(value)})"
    if isinstance(value, dict) and isinstance(unknown, dict):
        return {key: hide_unknowns(item, planned.get(key), unknown.get(key)) for key, item in value.items()}
    if isinstance(value, list) and isinstance(unknown, list):
        return _hide_in_elements(value, planned, unknown)
    return value


def _hide_in_elements(values, planned, unknown):
    """A set's order depends on what its unknowns became, so pair its elements with the plan's by what was known."""
    remaining = list(values)
    paired = {}
    for index in sorted(range(len(unknown)), key=lambda index: _count_unknowns(unknown[index])):
        for position, value in enumerate(remaining):
            if _agrees(value, planned[index], unknown[index]):
                paired[index] = hide_unknowns(remaining.pop(position), planned[index], unknown[index])
                break
    return [paired[index] for index in sorted(paired)] + remaining


def _agrees(value, planned, unknown):
    # Providers on the old SDK turn a planned null into an empty value.
    if unknown is True or (not value and not planned):
        return True
    if isinstance(value, dict) and isinstance(planned, dict):
        return all(_agrees(value.get(key), item, (unknown or {}).get(key)) for key, item in planned.items())
    if isinstance(value, list) and isinstance(planned, list):
        masks = unknown or [False] * len(planned)
        pairs = list(zip(planned, masks, strict=True))
        return len(value) == len(planned) and all(any(_agrees(item, *pair) for item in value) for pair in pairs)
    return value == planned


def _is_typed(value):
    """State stores an attribute of dynamic type beside that type; a plan shows the bare value."""
    return isinstance(value, dict) and value.keys() == {"type", "value"}


def _count_unknowns(mask):
    if isinstance(mask, dict | list):
        return sum(map(_count_unknowns, mask.values() if isinstance(mask, dict) else mask))
    return int(mask is True)


def _kind(value):
    kinds = {type(None): "null", bool: "bool", str: "string", list: "sequence", dict: "mapping"}
    return kinds.get(type(value), "number")
