"""A Terraform directory's declarations, read leniently: a file with an error is a gap, and the others still count."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from msgspec import Struct

from berm.diagnostics import BermError
from berm.fleet.folders import LOCK_FILE, Folder
from berm.fleet.records import Fact, Gap
from berm.hcl import static
from berm.hcl.ast import Attribute, Block, Content, Expression, JsonString, Literal
from berm.hcl.bodies import Overridden
from berm.lang.compiler import Compiled
from berm.lang.constraints import Constraint
from berm.sources.terraform.files import configuration_files, is_override, parse
from berm.sources.terraform.inputs import automatic_files
from berm.values.core import Value

TOP_LEVEL = {
    **dict.fromkeys(("resource", "data", "ephemeral"), 2),
    **dict.fromkeys(("module", "output", "provider", "variable"), 1),
    **dict.fromkeys(("locals", "terraform"), 0),
}
NESTED = {"dynamic": 1, "content": 0, "lifecycle": 0}
_SETTINGS = {"required_providers": 0, "backend": 1, "cloud": 0, "encryption": 0}


class Declared(Struct, gc=False):
    type: str
    """`aws_vpc`, `data.aws_ami`, `module`, `output`, `provider` or `variable`."""
    name: str
    block: Block
    content: Content
    is_overridden: bool = False
    constraint: Constraint | None = None
    """A variable's, once it has been needed."""


class StaticModule:
    def __init__(self, folder: Folder, compiled: dict[tuple[str, str], Compiled | None] | None = None) -> None:
        """Modules that are read together can share what is `compiled`."""
        self.path = folder.path
        self.declared: dict[str, Declared] = {}
        self.locals: dict[str, Expression] = {}
        self.inputs: dict[str, Expression] = {}
        """From the variable files that are loaded automatically."""
        self.contested: set[str] = set()
        """Variables that some other variable file sets."""
        self.facts: list[Fact] = []
        self.gaps: list[Gap] = []
        self.has_backend = False
        self.compiled = {} if compiled is None else compiled
        self.defaults: dict[str, Value] = {}
        names = sorted(configuration_files(list(folder.contents)), key=is_override)
        self.exists = bool(names)
        if not names:
            return
        for name in names:
            for content in self._parsed(folder, name, TOP_LEVEL):
                for block in content.blocks:
                    self._declare(block, is_override(name))
        self._read_variable_files(folder)
        if LOCK_FILE in folder.contents:
            for content in self._parsed(folder, LOCK_FILE, {}):
                for block in content.blocks:
                    version = text_of(block.body.content({}).attributes.get("version"))
                    self._note("locked provider", _provider_name("".join(block.labels)), version, block)

    def _parsed(self, folder: Folder, name: str, block_types: Mapping[str, int]) -> Iterator[Content]:
        try:
            yield parse(folder.source(name)).content(block_types)
        except BermError as failure:
            self.gaps.append(Gap.of(f"{self.path}/{name}", failure))

    def _declare(self, block: Block, overrides: bool) -> None:
        try:
            if block.type not in TOP_LEVEL:
                return
            if len(block.labels) != TOP_LEVEL[block.type]:
                self.gaps.append(Gap(block.source.name, block.span.line, "unreadable", "Wrong number of labels"))
            elif block.type == "locals":
                self.locals |= {name: each.expression for name, each in block.body.content({}).attributes.items()}
            elif block.type == "terraform":
                self._read_settings(block.body.content(_SETTINGS))
            else:
                self._add(block, overrides)
        except BermError as failure:
            self.gaps.append(Gap.of(block.source.name, failure))

    def _add(self, block: Block, overrides: bool) -> None:
        *kind, name = block.labels if block.type == "resource" else (block.type, *block.labels)
        declared = Declared(".".join(kind), name, block, block.body.content(NESTED))
        key = f"{declared.type}.{name}"
        if block.type == "provider" and (alias := text_of(declared.content.attributes.get("alias"))):
            key = f"{key}.{alias}"
        earlier = self.declared.setdefault(key, declared)
        if earlier is declared:
            if block.type == "module":
                attributes = declared.content.attributes
                source = text_of(attributes.get("source"))
                if source and not is_local(source):
                    self._note("module", without_credentials(source), text_of(attributes.get("version")), block)
        elif overrides:
            body = Overridden(earlier.block.body, block.body)
            first = earlier.block
            earlier.block = Block(first.source, first.start, first.end, first.type, first.labels, body)
            earlier.content, earlier.is_overridden = body.content(NESTED), True
        else:
            self.gaps.append(Gap(block.source.name, block.span.line, "unreadable", f"{key} is declared twice"))

    def _read_settings(self, content: Content) -> None:
        if required := content.attributes.get("required_version"):
            self._note("tool", "Terraform or OpenTofu", text_of(required), required)
        for block in content.blocks:
            if block.type in ("backend", "cloud"):
                self.has_backend = True
                self._note("backend", "".join(block.labels) or block.type, "", block)
            elif block.type == "required_providers":
                for name, attribute in block.body.content({}).attributes.items():
                    fields = {_text(key): _text(value) for key, value in static.pairs(attribute.expression) or ()}
                    source = _provider_name(fields.get("source") or name)
                    self._note("provider", source, fields.get("version") or text_of(attribute), attribute)

    def _read_variable_files(self, folder: Folder) -> None:
        names = [name for name in folder.contents if name.endswith((".tfvars", ".tfvars.json"))]
        automatic = automatic_files(names)
        for name in (*automatic, *(name for name in names if name not in automatic)):
            for content in self._parsed(folder, name, {}):
                if name in automatic:
                    self.inputs |= {variable: each.expression for variable, each in content.attributes.items()}
                else:
                    self.contested |= content.attributes.keys()

    def _note(self, kind: str, name: str, version: str, node: Block | Attribute) -> None:
        self.facts.append(Fact(kind, name, version, node.source.name, node.span.line))  # type: ignore[arg-type]


def text_of(attribute: Attribute | None) -> str:
    """Empty unless it is set to literal text."""
    return _text(attribute.expression) if attribute else ""


def is_local(source: str) -> bool:
    return source.startswith(("./", "../")) or source in (".", "..")


def without_credentials(source: str) -> str:
    """A module's address can carry a token before its host, or a key in its query."""
    address, _, query = source.partition("?")
    scheme, slashes, rest = address.partition("://")
    host, slash, path = rest.partition("/")
    kept = "&".join(part for part in query.split("&") if part.startswith(("ref=", "tag=", "digest=")))
    return f"{scheme}{slashes}{host.rpartition('@')[2]}{slash}{path}{'?' if kept else ''}{kept}"


def _text(node: Expression) -> str:
    return node.value if isinstance(node, Literal | JsonString) and isinstance(node.value, str) else ""


def _provider_name(source: str) -> str:
    name = source.lower().removeprefix("registry.terraform.io/").removeprefix("registry.opentofu.org/")
    return name if "/" in name else f"hashicorp/{name}"
