"""The one table of formats other than Terraform's, and how a directory or file is matched to one.

To add a format, add a line to `FORMATS` and write its module, which has one function:

    def load(site: Site) -> Module | None

It is imported and called only if there is no `.tf` file and a name in the directory (or the name of the one file
that a `module` block gives as its source) fits one of the line's patterns. It returns None if a closer look shows that
the files are not its own, and the next line is tried. It raises `BermError` if they are its own but wrong.

`load` declares the module with `berm.sources.building.Builder`: a variable for each parameter, resources of a built-in
provider (`berm.providers.builtin.table`; a source names it and never imports it), and outputs. Whatever depends on the
variables is a Python function given to `Builder.computed`. The engine calls it when it has the values, in a plan and
again in the apply, and they may be unknown or sensitive. Nothing else is needed for the format to work as the root
module, with `-var`, `-var-file` and no `init`, as the source of a `module` block, and in `validate` and `synth`.

A saved plan holds every file that was read with `Site.read` during `load`, and `load` is later called again with just
those in view. So read the file that the format is recognised by, and as much else as the result depends on.

A line with a `scheme` also takes module sources such as `helm::oci://...`, which the format fetches by itself.
"""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from fnmatch import fnmatchcase
from importlib import import_module
from typing import Protocol

from msgspec import Struct

from berm.diagnostics import SourceFile
from berm.model.declarations import Module
from berm.model.host import Host


class Format(Struct, frozen=True):
    module: str
    """Under `berm.sources`."""
    patterns: tuple[str, ...]
    scheme: str = ""


PLANS_FILE = "berm.plans.yaml"
"""Day-2 plans, which go with every format and belong to none."""

FORMATS: tuple[Format, ...] = (
    # The first that accepts wins, so those that go by one telling name come before those that go by a suffix.
    Format("python", ("stack.py",)),
    Format("runbooks.package", ("operator.yaml",)),
    Format("kubernetes.helm", ("Chart.yaml", "*.tgz"), scheme="helm"),
    Format("kubernetes.kustomize", ("kustomization.yaml", "kustomization.yml", "Kustomization")),
    Format("kubernetes.jsonnet", ("*.jsonnet", "app.yaml")),
    Format("cloudformation.cdk", ("cdk.json", "manifest.json")),
    Format("arm.recognition", ("*.bicep", "*.json")),
    Format("cloudformation.recognition", ("*.yaml", "*.yml", "*.json", "*.template")),
    Format("kubernetes.manifests", ("*.yaml", "*.yml", "*.json")),
)


class Files(Protocol):
    """On disk, or in a saved plan. Names are relative to the root module's directory."""

    is_saved: bool

    def names(self, directory: str) -> list[str]: ...
    def read(self, name: str) -> SourceFile: ...


class Site(Struct, frozen=True, kw_only=True):
    """Where a module is."""

    path: str
    """A directory or file, relative to `host.root`; or an address with the format's scheme."""
    names: Sequence[str]
    """The directory's files, sorted, without hidden ones; or the one file. Relative to `host.root`."""
    is_root: bool
    host: Host
    files: Files
    was_read: dict[str, SourceFile] = {}

    @property
    def directory(self) -> str:
        return (posixpath.dirname(self.path) or ".") if self.path in self.names else self.path

    def matching(self, *patterns: str) -> list[str]:
        return [name for name in self.names if any(fnmatchcase(posixpath.basename(name), each) for each in patterns)]

    def read(self, name: str) -> SourceFile:
        """Raises `BermError`."""
        if name not in self.was_read:
            self.was_read[name] = self.files.read(name)
        return self.was_read[name]


class Generated(Struct, frozen=True):
    """What `load` returns in place of a `Module` if the format is a program that writes HCL."""

    program: SourceFile
    hcl: SourceFile


def has_scheme(source: str) -> bool:
    return "::" in source and any(each.scheme == source.partition("::")[0] for each in FORMATS)


def load_other(
    path: str, names: Sequence[str], *, is_root: bool, host: Host, files: Files
) -> Module | Generated | None:
    """None if no format knows what is there."""
    visible = [name for name in names if name == path or not posixpath.basename(name).startswith(".")]
    visible = [name for name in visible if posixpath.basename(name) != PLANS_FILE]
    site = Site(path=path, names=visible, is_root=is_root, host=host, files=files)
    for each in FORMATS:
        fits = (each.scheme and path.startswith(f"{each.scheme}::")) or site.matching(*each.patterns)
        if fits and (module := import_module(f"berm.sources.{each.module}").load(site)):
            return module
    return None
