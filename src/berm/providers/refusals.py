"""The answers that Berm gives on a provider's behalf, whether that is a plugin or built in."""

from __future__ import annotations

from berm.diagnostics import Diagnostic
from berm.model.addresses import Mode
from berm.model.providers import Reply


def refusal(summary: str, detail: str, *path: str) -> Reply:
    return Reply(diagnostics=[Diagnostic(summary, detail, path=path)])


def unknown_type(provider: str, mode: Mode, type_name: str) -> Diagnostic:
    return Diagnostic("Invalid resource type", f'The provider "{provider}" has no {mode} type "{type_name}".')


def written_by_newer_provider(provider: str, type_name: str) -> Reply:
    return refusal(
        "Resource instance managed by newer provider version",
        f'This {type_name} was stored by a newer version of the provider "{provider}". Upgrade the provider.',
    )
