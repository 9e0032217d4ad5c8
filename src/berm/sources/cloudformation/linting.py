"""Checks a template offline with cfn-lint, whose errors become Berm's. A clean result is remembered for the day."""

from __future__ import annotations

import hashlib
import time
from contextlib import suppress
from pathlib import Path

from berm.aws.documents import span_at
from berm.aws.extra import needing_extra
from berm.diagnostics import Diagnostic, SourceFile, Span
from berm.model.host import Host

_SETTINGS = (".cfnlintrc", ".cfnlintrc.yaml", ".cfnlintrc.yml")
_SUMMARIES = {
    "E1001": "Invalid template",
    "E1010": "Invalid GetAtt",
    "E1019": "Invalid Sub",
    "E1020": "Invalid Ref",
    "E3002": "Unknown property",
    "E3003": "Missing required property",
    "E3004": "Cycle",
    "E3006": "Unknown resource type",
}


def lint(source: SourceFile, region: str, host: Host) -> list[Diagnostic]:
    with needing_extra():
        from importlib.metadata import version

        linter = version("cfn-lint")
    places = [(host.root / source.name).parent, host.root, Path(host.environment.get("HOME", host.root))]
    settings = next((place / name for place in places for name in _SETTINGS if (place / name).is_file()), None)
    # Some rules, such as those on retired runtimes, go by the date.
    inputs = repr((linter, region, time.strftime("%F"), settings and settings.read_bytes(), source.text))
    marker = host.cache / "cfn-lint" / hashlib.sha256(inputs.encode()).hexdigest()
    if marker.exists():
        return []
    if not (problems := _problems(source, region, settings)):
        with suppress(OSError):
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
    return problems


def _problems(source: SourceFile, region: str, settings: Path | None) -> list[Diagnostic]:
    from cfnlint.api import lint as run
    from cfnlint.config import ManualArgs
    from cfnlint.helpers import REGIONS

    config = ManualArgs(regions=[region if region in REGIONS else "us-east-1"])
    if settings:
        config["config_file"] = str(settings)
    try:
        matches = run(source.text.replace("\r\n", "\n"), config=config)
    except Exception as cause:  # It raises whatever its readers and validators do.
        return [Diagnostic("cfn-lint failed", f"{str(cause).splitlines()[:1]} Check its settings.", Span(source, 0, 0))]
    return [
        Diagnostic(
            _SUMMARIES.get(match.rule.id, "Invalid template"),
            f"{match.message.rstrip('.')}. (cfn-lint {match.rule.id})",
            span_at(source, max(match.linenumber - 1, 0), max(match.columnnumber - 1, 0)),
        )
        for match in sorted(matches, key=lambda each: (each.linenumber, each.columnnumber))
        if match.rule.id.startswith("E")
    ]
