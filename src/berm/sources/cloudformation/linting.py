"""Checks a template offline with cfn-lint, and remembers the result for the day.

`validate` reports all of its errors. A plan stops only for those that the service would refuse too: the other rules
also fire on templates that deploy.
"""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import msgspec

from berm.aws.documents import span_at
from berm.diagnostics import Diagnostic, SourceFile, error, needing_extra
from berm.model.host import Host
from berm.sources.cloudformation.template import Template

_Match: TypeAlias = tuple[int, int, str, str]
"""Line, column, rule and message."""

_SETTINGS = (".cfnlintrc", ".cfnlintrc.yaml", ".cfnlintrc.yml")
_FATAL = {
    "E0000": "Invalid template",
    "E1001": "Invalid template",
    "E1010": "Invalid GetAtt",
    "E1019": "Invalid Sub",
    "E1020": "Invalid Ref",
    "E3001": "Invalid resource",
    "E3002": "Unknown property",
    "E3003": "Missing required property",
    "E3004": "Cycle",
    "E3005": "Invalid DependsOn",
    "E3015": "Unknown condition",
}
_KNOWN_TRANSFORMS = ("AWS::Serverless-2016-10-31", "AWS::LanguageExtensions")


def lint(template: Template, region: str, host: Host, *, fatal: bool) -> Iterator[Diagnostic]:
    """The errors that stop a plan, or else the others."""
    for each in {each.name: each for each in template.walk()}.values():
        source, transforms = each.document.source, each.data.get("Transform") or []
        listed = transforms if isinstance(transforms, list) else [transforms]
        # A macro or an include may add, or give a meaning to, what cfn-lint takes for a mistake.
        is_whole = all(name in _KNOWN_TRANSFORMS for name in listed) and "Fn::Transform" not in str(each.document.data)
        for line, column, rule, message in _remembered(source, region, host):
            is_reference = rule == "E6101" and "is not one of" in message
            if fatal == (is_whole and (rule in _FATAL or is_reference)):
                span = span_at(source, max(line - 1, 0), max(column - 1, 0))
                summary = "Invalid Ref" if is_reference else _FATAL.get(rule, "Invalid template")
                yield Diagnostic(summary, f"{message.rstrip('.')}. (cfn-lint {rule})", span)


def _remembered(source: SourceFile, region: str, host: Host) -> list[_Match]:
    with needing_extra("CloudFormation", "cloudformation"):
        from importlib.metadata import version

        linter = version("cfn-lint")
    places = [(host.root / source.name).parent, host.root, Path(host.environment.get("HOME", host.root))]
    settings = next((place / name for place in places for name in _SETTINGS if (place / name).is_file()), None)
    # Some rules, such as those on retired runtimes, go by the date.
    inputs = repr((linter, region, time.strftime("%F"), settings and settings.read_bytes(), source.text))
    record = host.cache / "cfn-lint-1" / hashlib.sha256(inputs.encode()).hexdigest()
    with suppress(OSError, msgspec.MsgspecError):
        return msgspec.json.decode(record.read_bytes(), type=list[_Match])
    matches = _matches(source, region, settings)
    with suppress(OSError):
        record.parent.mkdir(0o700, parents=True, exist_ok=True)
        record.write_bytes(msgspec.json.encode(matches))
    return matches


def _matches(source: SourceFile, region: str, settings: Path | None) -> list[_Match]:
    with needing_extra("CloudFormation", "cloudformation"):
        from cfnlint.api import lint as run
        from cfnlint.config import ManualArgs
        from cfnlint.helpers import REGIONS

    config = ManualArgs(regions=[region if region in REGIONS else "us-east-1"])
    if settings:
        config["config_file"] = str(settings)
    try:
        matches = run(source.text.replace("\r\n", "\n"), config=config)
    except Exception as cause:  # It raises whatever its readers and validators do.
        reason = str(cause).partition("\n")[0]
        raise error("cfn-lint failed", f"Check {source.name} and any .cfnlintrc: {reason}") from None
    errors = [each for each in matches if each.rule.id.startswith("E")]
    return sorted((each.linenumber, each.columnnumber, each.rule.id, each.message) for each in errors)
