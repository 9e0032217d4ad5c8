"""How long to wait before the next round."""

from random import uniform

LONGEST_BACKOFF = 300.0


def pause(interval: float, failures: int) -> float:
    """Doubles with each failure in a row after the first. The jitter keeps a fleet from calling a service in step."""
    if not failures:
        return interval * uniform(0.9, 1)
    return min(interval * 2 ** min(failures - 1, 30), max(interval, LONGEST_BACKOFF)) * uniform(0.5, 1)
