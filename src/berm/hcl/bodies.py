"""Checks a body of either syntax against what its reader expects, and makes views of bodies."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from msgspec import Struct

from berm.diagnostics import BermError, Diagnostic, Diagnostics, Span, did_you_mean
from berm.hcl.ast import Attribute, Block, Body, Content, NativeBody


def read(
    body: Body,
    *,
    attributes: Collection[str] = (),
    required: Collection[str] = (),
    blocks: Mapping[str, int] = {},
    problems: Diagnostics,
    partial: bool = False,
) -> Content:
    """The valid, expected part of `body`. What is wrong with the rest goes to `problems`.

    `required` names need not be repeated in `attributes`. `blocks` gives each type's number of labels. With `partial`,
    unexpected names are left for another reader.
    """
    content = _content(body, blocks, problems)
    if content is None:
        return Content({}, [])
    found: dict[str, Attribute] = {}
    for name, attribute in content.attributes.items():
        if name in attributes or name in required:
            found[name] = attribute
        elif not partial:
            if name in blocks:
                hint = f' Did you mean a "{name}" block? If so, remove the "=".'
            else:
                hint = did_you_mean(name, [*attributes, *required, *blocks])
            detail = f'An argument named "{name}" is not expected here.{hint}'
            problems.error("Unsupported argument", detail, _name_span(attribute))
    for attribute in content.repeated:
        if attribute.name in found:
            problems.append(redefinition(found[attribute.name], attribute))
    for name in required:
        if name not in found:
            span = body.span
            opening = Span(span.source, span.start, min(span.start + 1, span.end))
            problems.error("Missing required argument", f'The argument "{name}" is required. Add it here.', opening)
    valid = []
    for block in content.blocks:
        label_count = blocks.get(block.type)
        if label_count == len(block.labels):
            valid.append(block)
        elif label_count is not None:
            problems.append(_wrong_labels(block, label_count))
        elif not partial:
            is_argument = block.type in attributes or block.type in required
            hint = _argument_hint(block) if is_argument else did_you_mean(block.type, [*blocks, *attributes, *required])
            problems.append(_unsupported_block(block, hint))
    return Content(found, valid)


def just_attributes(body: Body, problems: Diagnostics) -> Mapping[str, Attribute]:
    """The attributes of a body that takes any names and no blocks."""
    content = _content(body, {}, problems)
    if content is None:
        return {}
    problems.extend(redefinition(content.attributes[attribute.name], attribute) for attribute in content.repeated)
    problems.extend(_unsupported_block(block, _argument_hint(block)) for block in content.blocks)
    return content.attributes


def empty_body(span: Span) -> Body:
    return NativeBody(span.source, span.start, span.end, {}, [])


class Without(Struct, frozen=True):
    """What is left of a body after another reader has taken some names."""

    body: Body
    attribute_names: Collection[str]
    block_types: Collection[str]

    @property
    def span(self) -> Span:
        return self.body.span

    def content(self, block_types: Mapping[str, int]) -> Content:
        # JSON has to be told that the hidden types are blocks. Their labels do not matter.
        content = self.body.content({**block_types, **dict.fromkeys(self.block_types, 0)})
        hidden = self.attribute_names
        return Content(
            {name: attribute for name, attribute in content.attributes.items() if name not in hidden},
            [block for block in content.blocks if block.type not in self.block_types],
            tuple(attribute for attribute in content.repeated if attribute.name not in hidden),
        )


class Overridden(Struct, frozen=True):
    """`base` as an override file changes it: an attribute replaces its namesake, and blocks all those of their type."""

    base: Body
    override: Body

    @property
    def span(self) -> Span:
        return self.base.span

    def content(self, block_types: Mapping[str, int]) -> Content:
        base, override = self.base.content(block_types), self.override.content(block_types)
        blocks = self.merged_blocks(base.blocks, override.blocks)
        return Content({**base.attributes, **override.attributes}, blocks, base.repeated + override.repeated)

    def merged_blocks(self, base: list[Block], override: list[Block]) -> list[Block]:
        replaced = {_generated_type(block) for block in override}
        return [block for block in base if _generated_type(block) not in replaced] + override


def redefinition(first: Attribute, second: Attribute) -> Diagnostic:
    detail = f'The argument "{first.name}" was already set at {first.span}. Remove one of the two.'
    return Diagnostic("Attribute redefined", detail, _name_span(second))


def _content(body: Body, block_types: Mapping[str, int], problems: Diagnostics) -> Content | None:
    try:
        return body.content(block_types)
    except BermError as failure:
        problems.extend(failure.diagnostics)
        return None


def _generated_type(block: Block) -> str:
    return block.labels[0] if block.type == "dynamic" and block.labels else block.type


def _name_span(attribute: Attribute) -> Span:
    quotes = 2 if attribute.source.text.startswith('"', attribute.start) else 0
    return Span(attribute.source, attribute.start, attribute.start + len(attribute.name) + quotes)


def _argument_hint(block: Block) -> str:
    return f' Did you mean the argument "{block.type}"? If so, put "=" after its name.'


def _unsupported_block(block: Block, hint: str) -> Diagnostic:
    detail = f'Blocks of type "{block.type}" are not expected here.{hint}'
    return Diagnostic("Unsupported block type", detail, block.span)


def _wrong_labels(block: Block, expected: int) -> Diagnostic:
    problem = "Missing" if len(block.labels) < expected else "Extraneous"
    wanted = {0: "no labels", 1: "1 label"}.get(expected, f"{expected} labels")
    detail = f'A "{block.type}" block takes {wanted}, but this one has {len(block.labels)}.'
    return Diagnostic(f"{problem} label for {block.type}", detail, block.span)
