"""Runs the makers' `bicep`, and gives its complaints their places in the source."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from berm.aws.documents import span_at
from berm.diagnostics import BermError, Diagnostic, Diagnostics, SourceFile
from berm.sources.arm.documents import read_json
from berm.sources.programs import finished
from berm.sources.table import Site

_COMPLAINT = r"(?m)^(.+?)\((\d+),(\d+)\) : (Error|Warning) ([\w-]+): (.*?)(?: \[https://\S+\])?\r?$"


def compile_template(site: Site, name: str) -> tuple[SourceFile, list[Diagnostic]]:
    """A saved plan keeps the result, since the compiler reads more files than Berm knows of."""
    kept = f"{name}.compiled"
    if site.files.is_saved:
        return site.read(kept), []
    output, warnings = _run(site, "build", name)
    site.was_read[kept] = SourceFile.decode(kept, output)
    return site.was_read[kept], warnings


def compile_parameters(site: Site, name: str) -> SourceFile:
    output, _ = _run(site, "build-params", name)
    return SourceFile(name, read_json(SourceFile.decode(name, output), may_hold_secrets=True)["parametersJson"])


def _run(site: Site, command: str, name: str) -> tuple[bytes, list[Diagnostic]]:
    done = finished(site.host, ["bicep", command, str(site.host.root / name), "--stdout"], None)
    said = done.stderr.decode(errors="replace")
    problems = Diagnostics(dict.fromkeys(_complaints(site, said)))
    if done.returncode and not problems.has_errors:
        problems.error("bicep failed", said.strip()[:4000])
    problems.raise_errors()
    return done.stdout, problems


def _complaints(site: Site, said: str) -> Iterator[Diagnostic]:
    sources: dict[str, SourceFile] = {}
    for path, line, column, level, code, message in re.findall(_COMPLAINT, said):
        name, span = os.path.relpath(path, site.host.root).replace(os.sep, "/"), None
        if name.endswith(".bicepparam"):  # Its lines hold secrets, and so may a message that quotes a value.
            message = f"{name}:{line}: " + re.sub(r"\"'.*'\"", "(a value)", message)
        else:
            try:
                sources[name] = sources.get(name) or site.files.read(name)
                span = span_at(sources[name], int(line) - 1, int(column) - 1)
            except BermError:
                message = f"{name}:{line}: {message}"
        yield Diagnostic(f"Bicep: {code}", message, span, "error" if level == "Error" else "warning")
