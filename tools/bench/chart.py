"""Draws the speed-ups in a page's benchmark tables: `python -m tools.bench.chart PAGE.md > CHART.svg`."""

import math
import re
import sys
from html import escape
from pathlib import Path

STEPS = {"plan": "#2f6fb0", "apply": "#d1761f", "no-op": "#3d9150", "destroy": "#8d5bb5"}
TICKS = (1, 2, 3, 5, 10, 20, 30, 50, 100)
LEFT, DECADE, TOP, LINE = 170, 250, 52, 18


def speed_ups(page):
    """`{workload: {step: (ratio, whether it is a lower bound)}}`, in the page's order."""
    found = {}
    for workload, step, bound, ratio in re.findall(r"^\| ([^|]+) \| ([\w-]+) \|.*\| (> )?([\d.]+)x \|", page, re.M):
        if step in STEPS:
            found.setdefault(workload, {})[step] = (float(ratio), bool(bound))
    return found


def draw(rows):
    bottom = TOP + LINE * len(rows)
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_across(TICKS[-1]) + 30}" height="{bottom + 24}" '
        'font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="#fff"/>'
    )
    yield f'<text x="{LEFT}" y="16" font-weight="bold">Times faster than the faster peer (hollow: at least)</text>'
    for place, (step, colour) in enumerate(STEPS.items()):
        yield _dot(LEFT + 5 + 80 * place, 32, colour) + f'<text x="{LEFT + 14 + 80 * place}" y="36">{step}</text>'
    for tick in TICKS:
        yield f'<path d="M{_across(tick)} {TOP - 6}V{bottom}" stroke="{"#555" if tick == 1 else "#ddd"}"/>'
        yield f'<text x="{_across(tick)}" y="{bottom + 14}" text-anchor="middle">{tick}x</text>'
    for place, (workload, steps) in enumerate(rows.items()):
        down = TOP + LINE * place + 4
        yield f'<text x="{LEFT - 24}" y="{down + 4}" text-anchor="end">{escape(workload)}</text>'
        yield f'<path d="M{LEFT} {down}H{_across(TICKS[-1])}" stroke="#f0f0f0"/>'
        for step, (ratio, is_bound) in steps.items():
            yield _dot(_across(min(ratio, TICKS[-1])), down, STEPS[step], is_bound or ratio > TICKS[-1])
    yield "</svg>"


def _across(ratio):
    return round(LEFT + DECADE * math.log10(ratio))


def _dot(across, down, colour, hollow=False):
    fill = "none" if hollow else colour
    return f'<circle cx="{across}" cy="{down}" r="4" fill="{fill}" stroke="{colour}" stroke-width="1.5"/>'


if __name__ == "__main__":
    print(*draw(speed_ups(Path(sys.argv[1]).read_text())), sep="\n")
