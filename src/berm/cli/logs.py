"""`TF_LOG` and its relatives, as settings of the `berm` logger."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Mapping

from berm.cli.flags import usage_error
from berm.version import VERSION

_LEVELS = {"off": logging.CRITICAL + 1, "error": logging.ERROR, "warn": logging.WARNING, "info": logging.INFO}
"""Any other word, such as `trace` or `debug`, shows everything."""


def start_logging(environment: Mapping[str, str], command: str) -> None:
    general = environment.get("TF_LOG") or "off"
    own, providers = ((environment.get(name) or general).lower() for name in ("TF_LOG_CORE", "TF_LOG_PROVIDER"))
    if own == providers == "off":
        return
    stream = sys.stderr
    if path := environment.get("TF_LOG_PATH"):
        try:
            # Private, because providers log what they send.
            stream = os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "a", encoding="utf-8")
        except OSError as cause:
            raise usage_error("Invalid TF_LOG_PATH", f"{path} cannot be written: {cause.strerror}.") from cause
    handler = logging.StreamHandler(stream)
    handler.setFormatter(logging.Formatter("%(asctime)s [%(levelname)s] %(name)s: %(message)s"))
    logger = logging.getLogger("berm")
    logger.addHandler(handler)
    logger.setLevel(_LEVELS.get(own, logging.DEBUG))
    # Providers filter their own lines by these variables.
    logger.getChild("provider").setLevel(_LEVELS["off"] if providers == "off" else logging.DEBUG)
    logger.info("Berm %s on Python %s runs %r", VERSION, sys.version.split()[0], command)
