"""`terraform` and `language` blocks: what a module requires, and where and how its state is kept."""

from __future__ import annotations

from msgspec import structs

from berm.diagnostics import Diagnostics, did_you_mean, error
from berm.hcl import static
from berm.hcl.ast import Attribute, Block, Expression
from berm.hcl.bodies import Overridden, just_attributes
from berm.lang.compiler import constant
from berm.model.declarations import Backend, Module, Requirement
from berm.model.versions import parse_constraints, parse_version
from berm.sources.terraform.blocks import Arguments, Shape, report_duplicate, typed_constant
from berm.sources.terraform.providers import check_local_name, provider_reference, provider_source, version_constraint
from berm.values.types import STRING
from berm.version import OPENTOFU_VERSION, TERRAFORM_VERSION

_TERRAFORM = Shape(
    ("required_version", "experiments", "language"),
    {"required_providers": 0, "provider_meta": 1, "backend": 1, "cloud": 0, "encryption": 0},
)
_LANGUAGE = Shape(("edition", "experiments"), {"compatible_with": 0})
_COMPATIBLE_WITH = Shape(("opentofu",), open=True)
_REQUIREMENT_KEYS = ("source", "version", "configuration_aliases")


class Settings:
    """Gathers a module's settings into it. Give it the ordinary files' blocks first, then those of override files."""

    def __init__(self, module: Module, default_registry: str, problems: Diagnostics) -> None:
        self._module = module
        self._default_registry = default_registry
        self._problems = problems
        self._versions: list[Expression] = []
        self._seen: dict[str, Block] = {}

    def add(self, block: Block, is_override: bool) -> None:
        arguments = Arguments([block], _LANGUAGE if block.type == "language" else _TERRAFORM, self._problems)
        self._check_language(arguments)
        compatible = arguments.nested("compatible_with", _COMPATIBLE_WITH)
        if version := compatible.expression("opentofu") if compatible else arguments.expression("required_version"):
            self._versions = [version] if is_override else [*self._versions, version]
        for nested in [each for name in _TERRAFORM.blocks for each in arguments.blocks.get(name, ())]:
            if self._is_first(nested, is_override):
                with self._problems.collecting():
                    self._add_nested(nested)

    def check_versions(self) -> None:
        own = [parse_version(TERRAFORM_VERSION), parse_version(OPENTOFU_VERSION)]
        for expression in self._versions:
            for text in version_constraint(expression, self._problems):
                if not any(parse_constraints(text).allows(version, open_major=True) for version in own):
                    self._problems.error(
                        "Unsupported Terraform Core version",
                        f"Berm implements the language of Terraform {TERRAFORM_VERSION} and OpenTofu "
                        f'{OPENTOFU_VERSION}, and "{text}" allows neither. Widen the constraint.',
                        expression.span,
                    )

    def _is_first(self, block: Block, is_override: bool) -> bool:
        """An override file can repeat what an earlier file set, but no file can repeat itself."""
        kind = "backend" if block.type == "cloud" else block.type
        name = f'provider_meta "{block.labels[0]}"' if kind == "provider_meta" else kind
        first = self._seen.get(name)
        if first is not None and (not is_override or (first.source is block.source and kind != "required_providers")):
            summary = f"{kind.replace('required_', 'required ')} configuration"
            report_duplicate(summary, f"A {name} block", first, block, self._problems)
            return False
        self._seen[name] = block
        return True

    def _add_nested(self, block: Block) -> None:
        module = self._module
        if block.type == "required_providers":
            for name, attribute in just_attributes(block.body, self._problems).items():
                with self._problems.collecting():
                    module.requirements[name] = self._requirement(attribute)
        elif block.type == "provider_meta":
            check_local_name(block.labels[0], block.span)
            for attribute in just_attributes(block.body, self._problems).values():
                constant(attribute.expression)
            module.provider_meta[block.labels[0]] = block.body
        elif block.type == "encryption":
            module.encryption = _MergedByName(module.encryption, block.body) if module.encryption else block.body
        else:
            module.backend = Backend(span=block.span, type=(block.labels or ["cloud"])[0], body=block.body)

    def _check_language(self, arguments: Arguments) -> None:
        for name, only in (("language", "TF2021"), ("edition", "tofu2024")):
            if (edition := arguments.expression(name)) and (keyword := static.keyword(edition)) != only:
                summary = f"{'Unsupported' if keyword else 'Invalid'} language edition"
                self._problems.error(summary, f"The only edition is {only}, written without quotes.", edition.span)
        for experiment in arguments.items("experiments"):
            detail = "Berm has no language experiments. If this one has since become a feature, just remove it."
            self._problems.error("Unknown experiment keyword", detail, experiment.span)

    def _requirement(self, attribute: Attribute) -> Requirement:
        name, problems = attribute.name, self._problems
        check_local_name(name, attribute.span)
        pairs = static.pairs(attribute.expression)
        # Before version 0.13 an entry was only a version constraint.
        fields = {"version": attribute.expression} if pairs is None else {}
        for key, value in pairs or ():
            field = typed_constant(key, STRING, "key", problems) or ""
            if field not in _REQUIREMENT_KEYS:
                detail = f"An entry can set {', '.join(_REQUIREMENT_KEYS)}.{did_you_mean(field, _REQUIREMENT_KEYS)}"
                problems.error("Invalid required_providers object", detail, key.span)
            fields[field] = value
        source = fields.get("source")
        text = typed_constant(source, STRING, "source", problems) if source else None
        return Requirement(
            span=attribute.span,
            source=provider_source(name if text is None else text, self._default_registry, (source or attribute).span),
            constraints=version_constraint(fields.get("version"), problems),
            aliases=self._aliases(name, fields["configuration_aliases"]) if "configuration_aliases" in fields else (),
        )

    def _aliases(self, name: str, expression: Expression) -> tuple[str, ...]:
        items = static.items(expression)
        references = [provider_reference(item, self._problems) for item in items or ()]
        if items is None or any(each.name != name or each.key is not None for each in references):
            detail = f"Write a list of this provider's configurations, such as [{name}.east, {name}.west]."
            raise error("Invalid configuration_aliases value", detail, expression.span)
        return tuple(each.alias for each in references)


class _MergedByName(Overridden, frozen=True):
    """An `encryption` block and its override, in which a nested block changes only the one with the same labels."""

    def merged_blocks(self, base: list[Block], override: list[Block]) -> list[Block]:
        blocks = list(base)
        positions = {(block.type, *block.labels): index for index, block in enumerate(blocks)}
        for block in override:
            index = positions.get((block.type, *block.labels))
            if index is None:
                blocks.append(block)
            else:
                blocks[index] = structs.replace(blocks[index], body=Overridden(blocks[index].body, block.body))
        return blocks
