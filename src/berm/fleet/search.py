"""Picks resources by type, by a condition on their values, and by what they refer to."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.msgpack import Ext

from berm.fleet.kinds import KIND_NAMES, Selector
from berm.fleet.records import Plain, Resource, Use, leaves, written_as


class Match(Struct, gc=False):
    resource: Resource
    is_certain: bool = True
    """If not, the condition depends on something that is unresolved or secret."""
    is_whole: bool = True
    """The condition holds for every instance."""
    values: dict[str, Plain] = {}
    """Those that the condition names, of the first instance that it holds for."""
    reason: str = ""
    uses: list[Use] = []


class Query:
    """Raises `BermError` if a part is malformed."""

    def __init__(
        self, selector: str = "*", where: Iterable[str] = (), uses: str = "", formats: Iterable[str] = ()
    ) -> None:
        self._selector = Selector(selector)
        self._formats = frozenset(formats)
        self._used = _Used(uses) if uses else None
        self._condition = None
        if conditions := list(where):
            from berm.fleet.conditions import Condition

            self._condition = Condition(conditions[0] if len(conditions) == 1 else f"({') && ('.join(conditions)})")

    def matches(self, resources: Iterable[Resource]) -> list[Match]:
        """In order of file and line, the uncertain ones included."""
        found = filter(None, map(self._match, filter(self._selector.selects, resources)))
        return sorted(found, key=lambda match: (match.resource.file, match.resource.line))

    def _match(self, resource: Resource) -> Match | None:
        if self._formats and resource.format not in self._formats:
            return None
        uses = self._used.by(resource) if self._used else []
        if self._used and not uses:
            return None
        if not self._condition:
            return Match(resource, uses=uses)
        verdicts = [self._condition.judge(resource, instance) for instance in resource.instances]
        best = max(verdicts, key=lambda verdict: (verdict.holds is True, verdict.holds is None))
        if best.holds is False:
            return None
        return Match(resource, bool(best.holds), all(each.holds for each in verdicts), best.values, best.reason, uses)


class _Used:
    """References stop at a repository's edge, so text such as an ARN or an alias is looked for in values too."""

    def __init__(self, target: str) -> None:
        self._selector = Selector(target)
        self._target = target
        self._text = None if target in KIND_NAMES else re.compile(rf'(?:^|["/:]){re.escape(target)}(?:$|["/])')
        self._answers: dict[bytes, list[Use]] = {}

    def by(self, resource: Resource) -> list[Use]:
        packed, selector = resource.packed_uses, self._selector
        if packed not in self._answers:
            self._answers[packed] = [
                use for use in resource.uses if selector.has_type(use.type) or selector.has_address(use.address)
            ]
        return self._answers[packed] or list(dict.fromkeys(self._mentions(resource)))

    def _mentions(self, resource: Resource) -> Iterator[Use]:
        if self._text and self._target.encode(errors="replace") in resource.packed_instances:
            for instance in resource.instances:
                for path, value in leaves(instance):
                    text = written_as(value) if type(value) is Ext else value
                    if type(text) is str and self._text.search(text):
                        attribute = ".".join(step for step in path if isinstance(step, str))
                        yield Use(resource.line, attribute, self._target, "")
