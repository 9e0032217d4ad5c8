"""Runs the app that `cdk.json` names, as the CDK's own command does, to get its cloud assembly."""

from __future__ import annotations

import json
import os
import posixpath
import subprocess
from contextlib import suppress
from typing import Any

from berm.aws.documents import Document, section
from berm.diagnostics import BermError, error
from berm.sources.table import Site

_CONTEXT = {
    "aws:cdk:enable-path-metadata": True,
    "aws:cdk:enable-asset-metadata": True,
    "aws:cdk:bundling-stacks": ["**"],
}
_ENVIRONMENT = {
    "CDK_DEBUG": "true",  # With the next, it records where each construct is made.
    "JSII_HOST_STACK_TRACES": "1",
    "CDK_DISABLE_CLI_TELEMETRY": "true",
    "JSII_SILENCE_WARNING_DEPRECATED_NODE_VERSION": "1",
    "JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION": "1",
    "JSII_SILENCE_WARNING_UNTESTED_NODE_VERSION": "1",
}
_MAX_VARIABLE_BYTES = 30_000
_SHOWN_LINES = 30


def synthesize(site: Site, settings_file: str) -> str:
    """The assembly's directory. A saved plan has the assembly already."""
    document = Document(site.read(settings_file))
    settings = section(document.data)
    if not isinstance(app := settings.get("app"), str) or "\0" in f"{app}{settings.get('build')}":
        raise error(
            "Invalid cdk.json", 'It needs an "app": a command, or an assembly\'s directory.', document.span("app")
        )
    prebuilt = posixpath.normpath(posixpath.join(site.directory, app))
    if site.files.names(prebuilt) if site.files.is_saved else os.path.isdir(site.host.root / prebuilt):
        return prebuilt
    output = posixpath.normpath(posixpath.join(site.directory, str(settings.get("output", "cdk.out"))))
    if site.files.is_saved:
        return output
    cached = [section(Document(site.files.read(name)).data) for name in site.matching("cdk.context.json")]
    context = _CONTEXT | (cached[0] if cached else {}) | section(settings, "context")
    if settings.get("versionReporting"):
        context["aws:cdk:version-reporting"] = True
    outdir = site.host.root / output
    try:
        outdir.mkdir(parents=True, exist_ok=True)
        (outdir / "manifest.json").unlink(missing_ok=True)
        environment = {**_ENVIRONMENT, **_defaults(site), **site.host.environment, "CDK_OUTDIR": str(outdir)}
        if len(text := json.dumps(context)) <= _MAX_VARIABLE_BYTES:
            environment["CDK_CONTEXT_JSON"] = text
        else:
            (outdir / "context-overflow.json").write_text(text)
            environment["CONTEXT_OVERFLOW_LOCATION_ENV"] = str(outdir / "context-overflow.json")
    except OSError as cause:
        raise error("Failed to run the CDK app", f"{output} cannot be written: {cause.strerror}.") from None
    for key in ("build", "app"):
        if command := settings.get(key):
            _run(str(command), site, environment, document, key)
    if not (outdir / "manifest.json").is_file():
        raise error("The CDK app wrote no assembly", "It must end by calling app.synth().", document.span("app"))
    return output


def _defaults(site: Site) -> dict[str, str]:
    """Without credentials the app is still run, and its stacks are for any account."""
    from berm.aws.account import Account

    account, found = Account(site.host.environment), {}
    with suppress(BermError):
        found["CDK_DEFAULT_REGION"] = account.region
        found["CDK_DEFAULT_ACCOUNT"] = account.id
    return found


def _run(command: str, site: Site, environment: dict[str, Any], document: Document, key: str) -> None:
    done = subprocess.run(
        command,
        shell=True,
        cwd=site.host.root / site.directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    if done.returncode:
        tail = "\n".join(done.stdout.decode(errors="replace").splitlines()[-_SHOWN_LINES:])
        raise error("The CDK app failed", f"It exited with {done.returncode}:\n{tail}", document.span(key))
