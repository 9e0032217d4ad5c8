"""A plan as a pull-request comment. Everything from users or providers stays inside code blocks."""

from __future__ import annotations

import re

from berm.model.plans import Plan
from berm.model.schemas import Schemas
from berm.report.plan_text import headline, losses, render_plan

MAX_LENGTH = 65_000
"""GitHub takes 65,536 characters in a comment."""
_CUT = "\n... cut to fit. See the whole plan with berm show.\n"


def render_markdown(plan: Plan, schemas: Schemas) -> str:
    text = f"### {headline(plan)}\n"
    if lost := len(losses(plan)):
        text += f"\n> [!CAUTION]\n> **Data loss:** this plan destroys {lost} of the objects that hold data.\n"
    if not plan.has_changes:
        return text
    text += "\n" + _fenced(render_plan(plan, schemas, color=False, concise=True), MAX_LENGTH // 2)
    opening, closing = "\n<details><summary>Every change</summary>\n\n", "\n</details>\n"
    room = MAX_LENGTH - len(text + opening + closing)
    return text + opening + _fenced(render_plan(plan, schemas, color=False), room) + closing


def _fenced(text: str, room: int) -> str:
    text = text.strip("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text[:room]))])
    room -= 2 * len(fence) + len("text\n\n\n")
    if len(text) > room:
        text = text[: max(room - len(_CUT), 0)].rpartition("\n")[0] + _CUT
    return f"{fence}text\n{text}\n{fence}\n"
