"""Building values: tuples, objects, `for` expressions and string templates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from unicodedata import normalize

from berm.hcl.ast import For, Node
from berm.lang.frames import (
    Failure,
    Frame,
    Problem,
    Run,
    count_rounds,
    failure,
    item_of,
    past_limit,
    required,
    run_all,
)
from berm.values.core import ANY_UNKNOWN, Map, Object, Set, Tuple, Value, type_of
from berm.values.limits import MAX_SIZE, LimitExceeded, check_length, checked_size, too_large
from berm.values.marks import mark, unmark
from berm.values.refinements import unknown_string
from berm.values.types import BOOL, DYNAMIC, PRIMITIVE_KINDS, STRING, Null, Unknown


def tuple_constructor(items: Sequence[Run]) -> Run:
    def run(frame: Frame) -> Value:
        problems: list[Problem] = []
        result = Tuple(run_all(items, frame, problems))
        if problems:
            raise Failure(problems, result)
        return result

    return run


def object_constructor(keys: Sequence[tuple[Node, Run | str]], values: Sequence[Run]) -> Run:
    """A key is a string where it was written as one."""
    names = [key for _, key in keys if isinstance(key, str)]
    all_written = len(names) == len(keys)

    def run(frame: Frame) -> Value:
        problems: list[Problem] = []
        items = run_all(values, frame, problems)
        result = Object(zip(names, items, strict=True)) if all_written else with_computed_keys(items, frame)
        if problems:
            raise Failure(problems, result)
        return result

    def with_computed_keys(items: list[Value], frame: Frame) -> Value:
        result, marks, known = Object(), 0, True
        for (node, key), item in zip(keys, items, strict=True):
            try:
                name, key_marks = unmark(key if isinstance(key, str) else key(frame))
            except Failure as failed:
                raise Failure(failed.problems) from None
            marks |= key_marks
            name = required(name, STRING, node, "Incorrect key type", "an object key")
            known = known and type(name) is str
            result[name] = item
        return mark(result, marks) if known else ANY_UNKNOWN

    return run


def entries(collection: Value) -> Iterable[tuple[Value, Value]]:
    """A known collection's keys and elements, in the language's order."""
    if type(collection) is Object or type(collection) is Map:
        return [(key, collection[key]) for key in sorted(collection)]
    return zip(collection, collection, strict=True) if type(collection) is Set else enumerate(collection)


def iterable(value: Value, node: Node, role: str) -> Value:
    """An unmarked value, checked to be a collection or an unknown that may become one."""
    if type(value) is Null:
        raise failure(node, "Iteration over null value", f"A null value cannot be the collection in {role}.")
    if not isinstance(value, list | dict) and type_of(value).kind in PRIMITIVE_KINDS:
        detail = f"A value of type {type_of(value)} cannot be the collection in {role}."
        raise failure(node, "Iteration over non-iterable value", detail)
    return value


def for_expression(
    node: For, slots: tuple[object, object], collection: Run, key: Run | None, value: Run, condition: Run | None
) -> Run:
    key_slot, value_slot = slots

    def run(frame: Frame) -> Value:
        problems: list[Problem] = []
        try:
            result = loop(frame, problems)
        except Failure as failed:
            raise Failure(problems or failed.problems) from None
        except LimitExceeded as cause:
            raise Failure(problems or past_limit(node, cause).problems) from None
        if problems:
            raise Failure(problems, result)
        return result

    def tried_condition(frame: Frame) -> int:
        """With nothing to iterate over, the condition must still be one that could work. Gives its marks."""
        if condition is None:
            return 0
        frame.bound[key_slot] = frame.bound[value_slot] = ANY_UNKNOWN
        wanted, marks = unmark(condition(frame))
        required(wanted, BOOL, node.condition or node, "Invalid 'for' condition", "the condition")
        return marks

    def loop(frame: Frame, problems: list[Problem]) -> Value:
        source, marks = unmark(collection(frame))
        if type(iterable(source, node.collection, "a for expression")) is Unknown:
            return ANY_UNKNOWN if source.type is DYNAMIC else mark(ANY_UNKNOWN, marks | tried_condition(frame))
        if not source:
            tried_condition(frame)
        checked_size(source)  # Its elements get a name, by which they can be used twice.
        count_rounds(len(source), frame, node)
        bound, known, size = frame.bound, True, 0
        result: Value = Tuple() if key is None else Object()
        for bound[key_slot], bound[value_slot] in entries(source):
            if condition is not None and (wanted := condition(frame)) is not True:
                if wanted is False:
                    continue
                wanted, more_marks = unmark(wanted)
                marks |= more_marks
                wanted = required(wanted, BOOL, node.condition or node, "Invalid 'for' condition", "the condition")
                known = known and type(wanted) is bool
                if wanted is not True:
                    continue
            if key is not None and type(name := key(frame)) is not str:
                name, more_marks = unmark(name)
                marks |= more_marks
                if type(name) is Unknown or not known:
                    known = False
                    continue
                name = required(name, STRING, node.key or node, "Invalid object key", "the key")
            item = item_of(value, frame, problems)
            size += checked_size(item)
            if size > MAX_SIZE:
                raise too_large()
            if key is None:
                result.append(item)
            elif node.grouped:
                result.setdefault(name, Tuple()).append(item)
            elif name in result:
                shown = "the same key" if marks else f'the key "{name}"'
                detail = f"Two items produced {shown}. To group them by key, write ... after the value expression."
                raise failure(node.key or node, "Duplicate object key", detail)
            else:
                result[name] = item
        return mark(result if known else ANY_UNKNOWN, marks)

    return run


def template(nodes: Sequence[Node], parts: Sequence[Run]) -> Run:
    def run(frame: Frame) -> Value:
        problems: list[Problem] = []
        values = run_all(parts, frame, problems)
        if problems:
            raise Failure(problems, STRING.unknown)
        return _joined(values, nodes)

    return run


def template_for(node: Node, loop: Run) -> Run:
    def run(frame: Frame) -> Value:
        items, marks = unmark(loop(frame))
        return STRING.unknown if type(items) is Unknown else mark(_joined(items, [node] * len(items)), marks)

    return run


def _joined(values: Sequence[Value], nodes: Sequence[Node]) -> Value:
    pieces, marks, known_count, length = [], 0, None, 0
    for position, value in enumerate(values):
        if type(value) is int:
            value = str(value)
        elif type(value) is not str:
            value, more_marks = unmark(value)
            marks |= more_marks
            if type(value) is Unknown:
                known_count = position if known_count is None else known_count
                continue
            summary = "Invalid template interpolation value"
            value = required(value, STRING, nodes[position], summary, "a template interpolation", STRING.unknown)
        length += len(value)
        pieces.append(value)
    try:
        check_length(length)
    except LimitExceeded as cause:
        raise past_limit(nodes[0], cause) from None
    if known_count is not None:
        return mark(unknown_string("".join(pieces[:known_count])), marks)
    text = normalize("NFC", "".join(pieces))
    return mark(text, marks) if marks else text
