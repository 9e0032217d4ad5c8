"""The benchmark's results as Markdown, one row for each workload and step."""

from tools.bench.lifecycle import FLOOR
from tools.bench.measure import Cost, Failure

LEGEND = (
    "Wall seconds of each tool's median run, and the speed-up over the faster peer. Then, for the same runs, the CPU "
    "seconds of the engine + of its providers, and the peak MB of the engine / with its providers. `>` marks a run "
    "stopped at a cap, whose figures are lower bounds."
)


def header(tools):
    columns = ["Workload", "Step", *tools, "Speed-up", *(f"{tool}: CPU; MB" for tool in tools if tool != FLOOR)]
    return _line(columns) + "\n" + "|---" * len(columns) + "|"


def row(workload, step, runs):
    """`runs` maps each tool's name to its results, one for each repeat."""
    results = {tool: _representative(results) for tool, results in runs.items()}
    usage = (_usage(result) for tool, result in results.items() if tool != FLOOR)
    return _line([workload, step, *map(_wall, results.values()), _speed_up(results), *usage])


def _representative(results):
    for result in results:
        if not isinstance(result, Cost):
            return result
    return sorted(results, key=lambda cost: cost.wall)[len(results) // 2]


def _wall(result):
    if result is None:
        return "not reached"
    if isinstance(result, Failure):
        return "failed"
    digits = 3 if result.wall < 0.2 else 2 if result.wall < 10 else 1
    return f"{'> ' if result.capped else ''}{result.wall:.{digits}f}{' (memory)' if result.capped == 'memory' else ''}"


def _usage(result):
    if not isinstance(result, Cost):
        return ""
    cpu = f"{result.engine_cpu:.2f} + {result.provider_cpu:.2f}"
    return f"{cpu}; {result.engine_megabytes:.0f} / {result.total_megabytes:.0f}"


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
