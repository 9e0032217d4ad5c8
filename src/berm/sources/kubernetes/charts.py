"""Gets at a Helm chart: in a directory, an archive or a repository, and with its dependencies."""

from __future__ import annotations

import io
import os
import posixpath
import re
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from berm.diagnostics import BermError, Span, error
from berm.model.host import Host
from berm.sources.kubernetes.programs import run_program

MAX_CHART_BYTES = 100 << 20
_MAX_NESTING = 8
_DEEPEST = f"templates/{'berm/' * 32}first.yaml"


def files_of(chart: Path, span: Span) -> Iterator[tuple[str, bytes]]:
    """Every file by its name within the chart, those of packed dependencies included."""
    budget = MAX_CHART_BYTES

    def spend(size: int) -> None:
        nonlocal budget
        if (budget := budget - size) < 0:
            raise error("Chart is too large", f"Unpacked, it holds more than {MAX_CHART_BYTES >> 20} MiB.", span)

    def with_inner(name: str, content: bytes, depth: int) -> Iterator[tuple[str, bytes]]:
        if not (name.endswith(".tgz") and posixpath.dirname(name).endswith("charts") and depth < _MAX_NESTING):
            yield name, content
            return
        for inner, data in unpacked(content, depth + 1):
            yield f"{name}/{inner}", data

    def unpacked(content: bytes, depth: int) -> Iterator[tuple[str, bytes]]:
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            for member in archive:
                spend(member.size + tarfile.BLOCKSIZE)
                if member.isfile() and (file := archive.extractfile(member)):
                    yield from with_inner(member.name.partition("/")[2], file.read(), depth)

    try:
        if not chart.is_dir():
            yield from unpacked(chart.read_bytes(), 0)
            return
        inside = (path for folder in ("templates", "charts") for path in _under(chart / folder))
        for path in (*chart.glob("*.yaml"), *inside):
            spend(path.stat().st_size)
            yield from with_inner(path.relative_to(chart).as_posix(), path.read_bytes(), 0)
    except (OSError, tarfile.TarError, EOFError, zlib.error) as cause:
        reason = (isinstance(cause, OSError) and cause.strerror) or "an archive is damaged"
        raise error("Invalid chart", f"{chart.name} cannot be read: {reason}.", span) from None


def _under(folder: Path) -> Iterator[Path]:
    for directory, _, names in os.walk(folder, followlinks=True):
        yield from (path for name in names if (path := Path(directory, name)).is_file())


@contextmanager
def as_given_to_helm(chart: Path, first: str) -> Iterator[Path]:
    """Without Berm's own files, since Helm refuses a large one and lets templates see them all.

    `first` is a template to run before the chart's own, if it is not empty. Helm begins with the deepest.
    """
    entries = list(chart.iterdir()) if chart.is_dir() else []
    own = [each for each in entries if ".tfstate" not in each.name and each.name not in (".berm", ".terraform")]
    if len(own) == len(entries) and not first:
        yield chart
        return
    with tempfile.TemporaryDirectory() as scratch:
        if not entries:
            yield _repacked(chart, Path(scratch, chart.name), first.encode())
            return
        if first:
            Path(scratch, _DEEPEST).parent.mkdir(parents=True)
            Path(scratch, _DEEPEST).write_text(first)
            own = [*(each for each in own if each.name != "templates"), *chart.glob("templates/*")]
        for entry in own:
            Path(scratch, entry.relative_to(chart)).symlink_to(entry)
        yield Path(scratch)


def _repacked(archive: Path, destination: Path, first: bytes) -> Path:
    with tarfile.open(archive) as source, tarfile.open(destination, "w:gz", compresslevel=1) as copy:
        for member in source:
            copy.addfile(member, source.extractfile(member) if member.isfile() else None)
        added = tarfile.TarInfo(f"{member.name.partition('/')[0]}/{_DEEPEST}")
        added.size = len(first)
        copy.addfile(added, io.BytesIO(first))
    return destination


def pulled(address: str, host: Host, span: Span) -> Path:
    """From `oci://HOST/PATH/CHART?version=V`, or `https://REPOSITORY/CHART?version=V`. Each is downloaded once."""
    reference, _, version = address.partition("?version=")
    if not re.fullmatch(r"(oci|https?)://[^?\s]+/[^/?\s]+", reference) or not re.fullmatch(
        r"v?\d+\.\d+\.\d+[\w.+-]*", version
    ):
        detail = 'Write source = "helm::https://REPOSITORY/CHART" or "helm::oci://HOST/CHART", and one exact version.'
        raise error("Invalid chart address", detail, span)
    archive = host.cache / "charts" / f"{sha256(address.encode()).hexdigest()}.tgz"
    if archive.exists():
        return archive
    repository, _, name = reference.rpartition("/")
    where = [reference, *_plain_http(reference)] if reference.startswith("oci:") else ["--repo", repository, "--", name]
    try:
        archive.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
            run_program(host, ["helm", "pull", f"--version={version}", f"--destination={scratch}", *where], span)
            next(Path(scratch).glob("*.tgz")).replace(archive)
    except OSError as cause:
        raise error("Failed to keep the chart", f"{archive.parent} cannot be written: {cause.strerror}.") from None
    return archive


def _plain_http(reference: str) -> list[str]:
    """As container tools do, for a registry on this machine."""
    return ["--plain-http"] if re.match(r"oci://(localhost|127\.0\.0\.1)[:/]", reference) else []


def fetch_dependencies(chart: Path, wanted: Any, host: Host, span: Span) -> None:
    """Into the chart's `charts/`, as `helm dependency build` does, if one is missing there."""
    listed = [each for each in wanted if isinstance(each, dict)] if isinstance(wanted, list) else []
    if all(_is_present(chart, each) for each in listed):
        return
    command = ["helm", "dependency", "build", str(chart)]
    try:
        run_program(host, command, span)
    except BermError as failure:
        if "no repository definition" not in str(failure):
            raise
        with tempfile.TemporaryDirectory() as scratch:
            own = [f"--repository-config={scratch}/repositories.yaml", f"--repository-cache={scratch}"]
            for index, url in enumerate({str(each.get("repository")) for each in listed}):
                if url.startswith(("http://", "https://")):
                    run_program(host, ["helm", "repo", "add", f"repository-{index}", url, *own], span)
            run_program(host, [*command, *own], span)


def _is_present(chart: Path, dependency: dict[str, Any]) -> bool:
    name, version = str(dependency.get("name")), str(dependency.get("version"))
    packed = [path.name for path in (chart / "charts").glob("*.tgz")]
    if re.fullmatch(r"\d+\.\d+\.\d+[\w.+-]*", version):
        return f"{name}-{version}.tgz" in packed or (chart / "charts" / name).is_dir()
    return any(re.match(rf"{re.escape(name)}-v?\d", each) for each in packed) or (chart / "charts" / name).is_dir()
