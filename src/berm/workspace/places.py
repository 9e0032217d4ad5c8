"""Where the environment says that things are kept. The command line asks before its heavy imports."""

import os
from collections.abc import Mapping

from berm.install.layout import default_cache_directory


def data_directory(environment: Mapping[str, str]) -> str:
    return environment.get("TF_DATA_DIR") or ".terraform"


def cache_directory(environment: Mapping[str, str]) -> str:
    return os.path.abspath(environment.get("BERM_CACHE_DIR") or default_cache_directory())
