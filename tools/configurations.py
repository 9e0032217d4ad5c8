"""Copies a configuration to a scratch folder with whatever it reaches through `../`, and nothing that was run in it."""

import os
import re
import shutil
from pathlib import Path

from tests.lab.aws import REGION

LEFT_BEHIND = (".git", ".venv", ".berm", ".terraform", ".terraform.lock.hcl", "terraform.tfstate*")
SOURCE_SUFFIXES = (".tf", ".tofu", ".tf.json", ".tofu.json", ".tfvars")
RELATIVE_PATH = re.compile(r'"(?:\$\{path\.(?:module|root)\}/)?(\.\.?(?:/[^"$*\n]*)?)"')
MODULE_SOURCE = re.compile(r'source"?\s*[=:]\s*$')
REMOTE_STATE = re.compile(r'^\s*(backend\s+"?\w+"?|cloud)\s*\{|"(backend|cloud)"\s*:\s*[{\[]', re.MULTILINE)
NETWORK_TYPE = re.compile(r'"aws_(default_|vpc|subnet|security_group)|\bvpc"')
REGION_SETTING = re.compile(r'region\s*=\s*"([a-z]{2}-[a-z]+-\d)"')


def network_regions(directory):
    """The AWS regions whose default network a configuration seems to use, for `Moto.reset`."""
    text = _source_text(directory)
    return sorted(set(REGION_SETTING.findall(text)) or {REGION}) if NETWORK_TYPE.search(text) else []


def _source_text(directory):
    """The text of a module's own files, to search in."""
    files = sorted(path for path in directory.iterdir() if path.name.endswith(SOURCE_SUFFIXES) and path.is_file())
    return "\n".join(path.read_text(encoding="utf-8", errors="replace") for path in files)


def copy_configuration(directory, target):
    """Replace `target` by a fresh copy, and return the place of `directory` in it."""
    directory = Path(directory).resolve()
    paths = _reachable(directory)
    root = Path(os.path.commonpath(paths))
    shutil.rmtree(target, ignore_errors=True)
    # Examples name their resources after their folder, so the copy keeps that name.
    copy = target / root.name
    for path in paths:
        if paths.isdisjoint(path.parents):
            destination = copy / path.relative_to(root)
            if path.is_dir():
                ignore = shutil.ignore_patterns(*LEFT_BEHIND)
                shutil.copytree(path, destination, ignore=ignore, ignore_dangling_symlinks=True)
            else:
                destination.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, destination)
    place = copy / directory.relative_to(root)
    if REMOTE_STATE.search(_source_text(directory)):
        # The copy will be applied and destroyed: it must never see the original's state.
        (place / "zz_scratch_override.tf").write_text('terraform {\n  backend "local" {}\n}\n')
    return place


def _reachable(directory):
    paths, modules, pending = {directory}, {directory}, [directory]
    while pending:
        module = pending.pop()
        text = _source_text(module)
        for match in RELATIVE_PATH.finditer(text):
            path = (module / match[1]).resolve()
            if MODULE_SOURCE.search(text, max(0, match.start() - 80), match.start()) and path.is_dir():
                paths.add(path)
                if path not in modules:
                    modules.add(path)
                    pending.append(path)
            elif path.exists() and path not in module.parents:
                paths.add(path)
    return paths
