"""Feeds bytes to the smaller readers: addresses, settings, providers' replies and the other tools' documents."""

from contextlib import suppress

from berm import BermError, parse_address, parse_target
from berm.fleet.readers.directory import read_directories
from berm.install.cli_config import load_cli_config
from berm.install.lock_file import read_locks
from berm.install.module_sources import parse_module_source
from berm.model.address_parsing import parse_module, parse_provider_address, parse_provider_source
from berm.model.versions import parse_constraints, parse_version
from berm.providers.plugin.protocol import describe_call
from berm.providers.plugin.replies import read_diagnostics
from berm.values import msgpack_codec
from berm.values.core import BadValue, type_of
from berm.values.marks import bare
from berm.values.types import DYNAMIC
from tools.fuzz.language import evaluated, workspace

_REGISTRY = "registry.opentofu.org"
_CALLS = ("PlanResourceChange", "GetProviderSchema", "ImportResourceState", "CallFunction")


def address(data, _):
    text = data.decode(errors="surrogateescape")  # As the command line gives it.
    for parse in (
        parse_target,
        parse_address,
        parse_module,
        parse_provider_address,
        lambda text: parse_provider_source(text, _REGISTRY),
        lambda text: parse_module_source(text, _REGISTRY),
    ):
        with suppress(BermError):
            str(parse(text))


def version(data, _):
    constraints, _, number = data.decode(errors="replace").partition("\n")
    parse_constraints(constraints).allows(parse_version(number or "1.2.3-rc.1"))


def lock_file(data, folder):
    (folder / ".terraform.lock.hcl").write_bytes(data)
    read_locks(folder)


def cli_configuration(data, folder):
    (folder / ".tofurc").write_bytes(data)
    load_cli_config({"HOME": str(folder)})


def wire_seeds():
    problem = {"severity": 1, "summary": "a", "detail": "b", "path": {"steps": [{}]}}
    reply = {"state": {"msgpack": b"\x80"}, "private": b"p", "legacy": 1, "diagnostics": [problem]}
    return [describe_call(6, _CALLS[0])[2].encode(reply)]


def wire(data, _):
    """The connection turns a `ValueError` into a diagnostic."""
    for call in _CALLS:
        with suppress(ValueError):
            read_diagnostics(describe_call(6, call)[2].decode(data))


def msgpack_seeds(expressions):
    seeds = []
    for text in expressions:
        with suppress(BermError):
            seeds.append(msgpack_codec.encode(bare(evaluated(text)), DYNAMIC))
    return seeds


def msgpack(data, _):
    """The caller turns a `BadValue` into a diagnostic."""
    try:
        value = msgpack_codec.decode(data, DYNAMIC)
    except BadValue:
        return
    msgpack_codec.encode(value, type_of(value))


def kubernetes(data, folder):
    _load(folder, "objects.yaml", data)


def cloudformation(data, folder):
    _load(folder, "template.yaml", data)


def arm(data, folder):
    _load(folder, "azuredeploy.json", data)


def _load(folder, name, data):
    with workspace(folder, {name: data}) as opened:
        opened.configuration.walk()


def bicep(data, folder):
    _scan(folder, "main.bicep", data)


def fleet_data(data, folder):
    _scan(folder, "template.yaml", data)


def _scan(folder, name, data):
    (folder / name).write_bytes(data)
    read_directories([(str(folder), "")])
