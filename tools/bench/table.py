"""The benchmark's results as Markdown, one row for each workload and step."""

from tools.bench.lifecycle import FLOOR
from tools.bench.measure import Cost, Failure

LEGEND = (
    "Each cell: wall seconds (CPU seconds of the engine + of its providers; peak MB of the engine / with providers), "
    "from the run with the median wall time. Speed-up is over the faster peer. `>` marks a run stopped at a cap."
)


def header(tools):
    columns = ["Workload", "Step", *tools, "Speed-up"]
    return _line(columns) + "\n" + _line(["---"] * len(columns))


def row(workload, step, runs):
    """`runs` maps each tool's name to its results, one for each repeat."""
    results = {tool: _representative(results) for tool, results in runs.items()}
    return _line([workload, step, *map(_cell, results.values()), _speed_up(results)])


def _representative(results):
    for result in results:
        if not isinstance(result, Cost):
            return result
    return sorted(results, key=lambda cost: cost.wall)[len(results) // 2]


def _cell(result):
    if result is None:
        return "not reached"
    if isinstance(result, Failure):
        return "failed"
    if result.capped:
        return f"> {result.wall:.1f} ({result.capped} cap; {result.total_megabytes:.0f} MB)"
    memory = f"{result.engine_megabytes:.0f} / {result.total_megabytes:.0f} MB"
    return f"{result.wall:.2f} ({result.engine_cpu:.2f} + {result.provider_cpu:.2f}; {memory})"


def _speed_up(results):
    berm = results.get("berm")
    peers = [result for tool, result in results.items() if tool not in ("berm", FLOOR)]
    # A peer without a time might have been the faster one.
    if not peers or not all(isinstance(result, Cost) for result in (berm, *peers)) or berm.capped:
        return ""
    faster = min(peers, key=lambda cost: cost.wall)
    return f"{'> ' if faster.capped else ''}{faster.wall / berm.wall:.1f}x"


def _line(cells):
    return f"| {' | '.join(cells)} |"
