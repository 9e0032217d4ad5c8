"""Defaults from `samconfig.toml`, so that Berm deploys the same stack as `sam deploy` did."""

from __future__ import annotations

import re
import shlex
import tomllib
from typing import Any

from berm.aws.documents import section
from berm.diagnostics import error
from berm.sources.table import Site


def read_samconfig(site: Site) -> dict[str, Any]:
    """The deploy settings of the environment named like the workspace. Overrides and tags become mappings."""
    if not (names := site.matching("samconfig.toml")):
        return {}
    try:
        environment = section(tomllib.loads(site.read(names[0]).text), site.host.workspace)
        settings = section(environment, "global", "parameters") | section(environment, "deploy", "parameters")
        return settings | {key: _pairs(settings[key]) for key in ("parameter_overrides", "tags") if key in settings}
    except ValueError as cause:
        raise error("Invalid samconfig.toml", f"{names[0]} cannot be read: {cause}.") from None


def _pairs(written: Any) -> dict[str, str]:
    texts = written if isinstance(written, list) else [written]
    pairs = {}
    for word in [word for text in texts for word in shlex.split(str(text))]:
        found = re.fullmatch(r"(?s)ParameterKey=(\w+),ParameterValue=(.*)", word) or re.fullmatch(
            r"(?s)(.+?)=(.*)", word
        )
        if not found:
            raise ValueError("parameter_overrides and tags need the form NAME=VALUE")
        pairs[found[1]] = found[2]
    return pairs
