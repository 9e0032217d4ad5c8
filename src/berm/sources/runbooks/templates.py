"""Go templates with the functions that KUDO offers. The only user of gotpl."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache, wraps
from typing import Any

from berm.diagnostics import Span, error, needing_extra
from berm.sources.kubernetes.documents import line_of

HIDDEN = "(sensitive value)"
LATER = "(known when it runs)"
"""What a preview has for a piped result or an output."""
# KUDO leaves out all but the last, which would let a template send a parameter to any name server.
_LEFT_OUT = ("env", "expandenv", "base", "dir", "clean", "ext", "isAbs", "getHostByName")
_MULTIPLYING = (
    *("repeat", "indent", "nindent", "until", "untilStep", "seq"),
    *("randAlpha", "randAlphaNum", "randAscii", "randNumeric", "randBytes"),
)
_MAX_OUTPUT = 16 << 20
_MAX_STEPS = 1_000_000


def render(template: str, span: Span, context: Mapping[str, Any], secrets: Iterable[str], otherwise: str = "") -> str:
    """`span` is where the template starts. `otherwise` is the result of a well-formed one that fails."""
    if "{{" not in template:
        return template
    with needing_extra("templates", "plans"):
        import gotpl
    compiled = None
    try:
        compiled = _compiled(template)
        return str(compiled.render(context))
    except (gotpl.TemplateError, RecursionError) as cause:
        if compiled and otherwise:
            return otherwise
        place = line_of(span.source, span.line + (getattr(cause, "line", 1) or 1) - 1)
        message = getattr(cause, "message", None) or re.sub(r"^template:[\d:]+ ", "", str(cause))
        if missing := re.fullmatch(r"missing key or attribute '(.*)'", message):
            raise MissingKey(missing[1], place) from None
        raise error("Invalid template", f"It cannot be rendered: {hide(message, secrets)}.", place) from None


class MissingKey(Exception):
    """The caller knows better than the template why a name has no value."""

    def __init__(self, name: str, span: Span) -> None:
        self.name, self.span = name, span


def hide(text: str, secrets: Iterable[str]) -> str:
    """Output is shown a line at a time, so each line of a secret is a secret."""
    pieces = {line.strip() for secret in secrets for line in secret.splitlines()} - {""}
    pattern = "|".join(map(re.escape, sorted(pieces, key=len, reverse=True)))
    return re.sub(pattern, HIDDEN, text) if pieces else text


@lru_cache(maxsize=4096)
def _compiled(template: str) -> Any:
    import gotpl

    budget = gotpl.ExecutionBudget(max_output_chars=_MAX_OUTPUT, max_iterations=_MAX_STEPS, max_template_depth=50)
    # gotpl checks each function that it is given, which for all of Sprig takes many times as long as parsing.
    known = _functions()
    named = {name: known[name] for name in re.findall(r"\w+", template) if name in known}
    return gotpl.Template(template, functions=named, missing_key="error", budget=budget)


@cache
def _functions() -> dict[str, Callable[..., object]]:
    from gotpl.funcs.sprig import text_func_map

    offered = {name: each for name, each in text_func_map().items() if name not in _LEFT_OUT}
    return offered | {name: _bounded(offered[name]) for name in _MULTIPLYING} | {"toYaml": _to_yaml}


def _bounded(function: Callable[..., object]) -> Callable[..., object]:
    """gotpl's budget is checked only after a function has made its result."""

    @wraps(function)
    def checked(*arguments: object) -> object:
        count = max([abs(each) for each in arguments if isinstance(each, int)], default=0)
        texts = [each for each in arguments if isinstance(each, str)]
        copies = len(texts[0]) if function.__name__ == "repeat" else "".join(texts).count("\n")
        if count > _MAX_STEPS or count * copies > _MAX_OUTPUT:
            raise ValueError("its result would be too large")
        return function(*arguments)

    return checked


def _to_yaml(value: object) -> str:
    """Keeps its final newline."""
    import msgspec
    import yaml

    return yaml.safe_dump(msgspec.to_builtins(value), allow_unicode=True, width=1 << 30).removesuffix("...\n")
