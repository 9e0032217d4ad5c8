"""`berm synth -bindings`: installs providers in a scratch directory, and writes their classes beside the stack."""

from __future__ import annotations

import ast
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from berm.authoring.bindings import INDEX
from berm.authoring.generation import binding_files
from berm.authoring.running import BINDINGS_PACKAGE
from berm.diagnostics import error
from berm.install.files import explaining, read_source, write_atomically
from berm.workspace.workspace import Workspace

_LOCK_FILE = ".terraform.lock.hcl"


def write_bindings(workspace: Workspace, wanted: Sequence[str]) -> list[str]:
    """Each of `wanted` is `SOURCE` or `SOURCE@CONSTRAINT`. With none, it is those that the stack imports or has."""
    root = workspace.directory.root
    requirements = dict(map(_requirement, wanted)) if wanted else _in_use(root)
    if not requirements:
        raise error("No providers named", "Name them, as in: berm synth -bindings 'hashicorp/aws@~> 6.0'")
    with tempfile.TemporaryDirectory() as scratch, explaining("Failed to write the bindings"):
        installed = {name: each for name, each in requirements.items() if name != "terraform"}
        settings = {"terraform": {"required_providers": installed}, "resource": {"terraform_data": {"any": {}}}}
        Path(scratch, "main.tf.json").write_text(json.dumps(settings))
        if lock := read_source(root / _LOCK_FILE):
            Path(scratch, _LOCK_FILE).write_text(lock.text, encoding="utf-8")
        environment = {
            name: value
            for name, value in workspace.directory.environment.items()
            if name not in ("TF_DATA_DIR", "TF_WORKSPACE")
        }
        with Workspace(scratch, environment=environment) as other:
            other.init()
            schemas = {source.type: schema for source, schema in other.schema_documents().items()}
        write_atomically(root / BINDINGS_PACKAGE / "__init__.py", b"")
        for name in requirements:
            for file, text in binding_files(name, installed.get(name, {}), schemas[name]).items():
                write_atomically(root / BINDINGS_PACKAGE / name.replace("-", "_") / file, text.encode())
    return sorted(requirements)


def _requirement(text: str) -> tuple[str, dict[str, str]]:
    source, _, version = text.lower().partition("@")
    source = source if "/" in source else f"hashicorp/{source}"
    return source.rpartition("/")[2], {"source": source, **({"version": version} if version else {})}


def _in_use(root: Path) -> dict[str, dict[str, str]]:
    found = {}
    if program := read_source(root / "stack.py", "stack.py"):
        try:
            imports = [node for node in ast.walk(ast.parse(program.text)) if isinstance(node, ast.ImportFrom)]
        except (SyntaxError, ValueError) as cause:
            raise error("Error in stack.py", f"{cause}.") from None
        names = [alias.name for node in imports if node.module == BINDINGS_PACKAGE for alias in node.names]
        found = dict(_requirement(name.replace("_", "-")) for name in names)
    for index in sorted((root / BINDINGS_PACKAGE).glob(f"*/{INDEX}")):
        try:
            about = json.loads(index.read_bytes().partition(b"\n")[0])
        except ValueError:
            raise error("Damaged bindings", f"Delete {index.parent}, and name its provider.") from None
        found[index.parent.name.replace("_", "-")] = {key: about[key] for key in ("source", "version") if key in about}
    return found
