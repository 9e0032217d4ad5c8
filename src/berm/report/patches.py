"""The difference between two texts as a patch. `difflib` alone takes quadratic time on a file with many changes."""

from __future__ import annotations

import re
from difflib import Match, SequenceMatcher

from berm.report.alignment import common_places


class _Matcher(SequenceMatcher[str]):
    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self._blocks: list[Match] = []
        for at, to in common_places(old, new):
            last = self._blocks[-1] if self._blocks else None
            if last and (last.a + last.size, last.b + last.size) == (at, to):
                self._blocks[-1] = Match(last.a, last.b, last.size + 1)
            else:
                self._blocks.append(Match(at, to, 1))
        self._blocks.append(Match(len(old), len(new), 0))

    def get_matching_blocks(self) -> list[Match]:
        return self._blocks


def patch(name: str, before: str, after: str) -> str:
    """As `git apply` and `patch -p1` take it."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    lines = [f"--- {_header('a', name)}\n", f"+++ {_header('b', name)}\n"]
    for hunk in _Matcher(old, new).get_grouped_opcodes():
        lines.append(f"@@ -{_range(hunk[0][1], hunk[-1][2])} +{_range(hunk[0][3], hunk[-1][4])} @@\n")
        for kind, start, end, new_start, new_end in hunk:
            lines += [f"{' ' if kind == 'equal' else '-'}{line}" for line in old[start:end]]
            lines += [] if kind == "equal" else [f"+{line}" for line in new[new_start:new_end]]
    return "".join(each if each[-1] == "\n" else f"{each}\n\\ No newline at end of file\n" for each in lines)


def _header(side: str, name: str) -> str:
    """A tab ends a name that has spaces, and one with stranger characters is quoted as in C."""
    path = f"{side}/{name.lstrip('/')}"
    escaped = re.sub(r'[\0-\x1f\x7f"\\]', lambda found: f"\\{ord(found[0]):03o}", path)
    return f'"{escaped}"' if escaped != path else f"{path}\t" if " " in path else path


def _range(start: int, end: int) -> str:
    return str(start + 1) if end - start == 1 else f"{start + (end > start)},{end - start}"
