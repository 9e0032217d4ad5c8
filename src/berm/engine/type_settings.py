"""Checks `berm.toml`'s `[types]` against the schemas: a misspelt name there would silently protect nothing."""

from __future__ import annotations

from collections.abc import Iterator

from berm.diagnostics import Diagnostic, did_you_mean, warning
from berm.model.schemas import Schemas
from berm.model.settings import Settings

_SUMMARY = "Setting has no effect"


def misspellings(settings: Settings, schemas: Schemas) -> Iterator[Diagnostic]:
    """Only warnings, and only for the providers in use, so that one file can serve many configurations."""
    for name, own in settings.types.items():
        schema = next(filter(None, (each.resource("managed", name) for each in schemas.values())), None)
        if schema:
            known = schema.block.type.attributes
            for path in (*own.overwrite_switches, *own.hangs_on, *own.one_way, *own.file_backed):
                if (first := path.partition(".")[0]) not in known:
                    detail = f'berm.toml names "{first}", which {name} does not have.'
                    yield warning(_SUMMARY, detail + did_you_mean(first, known))
            continue
        provider = next((schemas[each] for each in schemas if name.startswith(f"{each.type}_")), None)
        if provider and not (provider.resource("data", name) or provider.resource("ephemeral", name)):
            detail = f"berm.toml has [types.{name}], but its provider has no such type."
            yield warning(_SUMMARY, detail + did_you_mean(name, provider.type_names("managed")))
