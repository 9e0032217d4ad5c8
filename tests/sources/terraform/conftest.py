import json
import posixpath

import pytest

from berm.sources.terraform import load_configuration


@pytest.fixture
def write(tmp_path):
    def write_files(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = json.dumps(content) if isinstance(content, dict) else content
            path.write_bytes(text.encode() if isinstance(text, str) else text)

    return write_files


@pytest.fixture
def load(tmp_path, write):
    """Writes the files and loads them, with every source taken as a local path."""

    def load_files(written, **options):
        write(written)
        defaults = {
            "locate": lambda requests: [posixpath.join(each.caller_directory, each.source) for each in requests],
            "default_registry": "r.test",
            "variables": lambda: pytest.fail("no variable is needed"),
            "workspace": "default",
        }
        return load_configuration(tmp_path, **defaults | options)

    return load_files
