"""Defaults from SAM's configuration file, so that Berm deploys the same stack as `sam deploy` did."""

from __future__ import annotations

import re
import shlex
import tomllib
from typing import Any

from berm.aws.documents import section
from berm.aws.parameters import as_text
from berm.diagnostics import error
from berm.sources.cloudformation.parameters import read_values
from berm.sources.table import Site

_FILES = ("samconfig.toml", "samconfig.yaml", "samconfig.yml")
_TEXTS = ("stack_name", "region", "s3_bucket", "role_arn", "profile")


def read_samconfig(site: Site) -> dict[str, Any]:
    """The deploy settings of the environment named like the workspace. Overrides and tags become mappings."""
    if not (name := next((found[0] for each in _FILES if (found := site.matching(each))), None)):
        return {}
    source = site.read(name)
    try:
        data = tomllib.loads(source.text) if name.endswith(".toml") else read_values(source)
        environment = section(data, site.host.workspace)
        given = section(environment, "global", "parameters") | section(environment, "deploy", "parameters")
        texts = {key: as_text(given[key]) for key in _TEXTS if given.get(key)}
        pairs = {key: _pairs(given[key]) for key in ("parameter_overrides", "tags") if given.get(key)}
    except (ValueError, RecursionError) as cause:
        raise error("Invalid SAM configuration", f"{name} cannot be read: {cause}.") from None
    return texts | pairs


def _pairs(written: Any) -> dict[str, str]:
    if isinstance(written, dict):
        return {key: as_text(value) for key, value in written.items()}
    if isinstance(written, list):
        return {key: value for each in written for key, value in _pairs(each).items()}
    pairs = {}
    for word in shlex.split(as_text(written)):
        found = re.fullmatch(r"(?s)ParameterKey=(\w+),ParameterValue=(.*)", word) or re.fullmatch(
            r"(?s)(.+?)=(.*)", word
        )
        if not found:
            raise ValueError("parameter_overrides and tags need the form NAME=VALUE")
        pairs[found[1]] = found[2]
    return pairs
