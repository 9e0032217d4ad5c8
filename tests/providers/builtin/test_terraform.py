"""The built-in provider. What `terraform_data` plans is compared with OpenTofu."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from berm.diagnostics import error
from berm.model.addresses import BUILTIN_PROVIDER, ProviderAddress
from berm.model.host import Host
from berm.model.providers import Remote
from berm.model.state import StoredObject
from berm.providers.builtin.terraform import TerraformProvider
from berm.values.core import NULL, BadValue, Object, is_unknown
from berm.values.json_codec import inferred, to_plain

DATA = "terraform_data"
SETTINGS = [
    {},
    {"input": "a"},
    {"input": [1]},
    {"input": [True]},
    {"triggers_replace": 1},
    {"input": 1, "triggers_replace": 2},
]


def read_outputs(backend, config, workspace):
    if backend != "local":
        raise error("Unsupported backend")
    return {"path": config.get("path", "none"), "workspace": workspace}


HOST = Host(root=Path(), environment={}, cache=Path(), read_outputs=read_outputs)


@pytest.fixture
def bench(bench):
    bench.builtins[bench.source("terraform")] = lambda: TerraformProvider(HOST)
    return bench


async def test_plans_as_opentofu_does(bench, tofu):
    pairs = {f"r{i}_{j}": (old, new) for i, old in enumerate(SETTINGS) for j, new in enumerate(SETTINGS)}

    def write(side):
        tofu.write({"main.tf.json": json.dumps({"resource": {DATA: {n: pair[side] for n, pair in pairs.items()}}})})

    write(0)
    tofu.apply()
    write(1)
    changes = {each["name"]: each["change"] for each in tofu.plan_json()["resource_changes"]}
    async with bench.driving("terraform") as builtin:
        identifiers = Counter()
        for name, (old, new) in pairs.items():
            made = await builtin.create(DATA, **old)
            identifiers[made.value["id"]] += 1
            assert to_plain(made.value) | {"id": ""} == changes[name]["before"] | {"id": ""}
            prior = bench.ok(await builtin.provider.upgrade(DATA, builtin.stored(DATA, made)))
            config = builtin.config(DATA, **new)
            proposed = Object(config, id=prior.value["id"], output=prior.value["output"])
            reply = await builtin.provider.plan(DATA, prior, proposed, config, None)
            unknown = {key for key, value in reply.remote.value.items() if is_unknown(value)}
            assert unknown == {key for key, flag in changes[name]["after_unknown"].items() if flag is True}, name
            assert list(map(list, reply.requires_replace)) == changes[name].get("replace_paths", [])
            applied = bench.ok(await builtin.provider.apply(DATA, prior.value, reply.remote, config, None))
            assert to_plain(applied.value["output"]) == new.get("input")
            await builtin.delete(DATA, applied)
        assert {(len(each), count) for each, count in identifiers.items()} == {(36, 1)}


@pytest.mark.parametrize("triggers", [None, {}, {"a": "b"}])
async def test_move_from_null_resource(bench, triggers):
    attributes = json.dumps({"id": "1", "triggers": triggers}).encode()
    stored = StoredObject(provider=ProviderAddress(bench.source("null")), attributes=attributes)
    provider = TerraformProvider(HOST)
    moved = bench.ok(await provider.move(DATA, "null_resource", stored)).value
    assert moved == {"id": "1", "input": NULL, "output": NULL, "triggers_replace": inferred(triggers)}
    assert type(moved["triggers_replace"]) is type(inferred(triggers))
    assert (await provider.move(DATA, "random_id", stored)).failed


async def test_import_and_refusals(bench):
    provider = TerraformProvider(HOST)
    imported = bench.ok(await provider.import_object(DATA, "abc", None))
    assert imported == Remote(Object(id="abc", input=NULL, output=NULL, triggers_replace=NULL))
    assert (await provider.open_ephemeral(DATA, NULL)).failed
    damaged = StoredObject(provider=ProviderAddress(BUILTIN_PROVIDER), attributes=b'{"input": 1}')
    assert (await provider.upgrade(DATA, damaged)).diagnostics[0].summary == "Invalid resource in state"


async def test_remote_state(bench):
    kind = "terraform_remote_state"
    async with bench.driving("terraform") as builtin:

        async def read(**settings):
            return await builtin.provider.read_data(kind, builtin.config(kind, "data", **settings), None)

        found = bench.ok(await read(backend="local", config={"path": "a"}, defaults={"path": "b", "more": 1})).value
        assert found["outputs"] == {"path": "a", "workspace": "default", "more": 1}
        found = bench.ok(await read(backend="local", workspace="test")).value
        assert found["outputs"] == {"path": "none", "workspace": "test"}
        assert (await read(backend="other")).diagnostics[0].summary == "Unsupported backend"
        invalid = builtin.config(kind, "data", backend="local", defaults=[])
        assert (await builtin.provider.validate("data", kind, invalid)).diagnostics[0].path == ("defaults",)


async def test_functions(bench):
    name = bench.source("terraform")
    async with bench.opened() as catalog:
        assert set((await catalog.schema(name)).function_names()) == {"decode_tfvars", "encode_expr", "encode_tfvars"}
        assert catalog.call_function(name, "encode_tfvars", [Object(a=1)]) == "a = 1\n"
        assert catalog.call_function(name, "decode_tfvars", ['a = "b"']) == {"a": "b"}
        with pytest.raises(BadValue) as failure:
            catalog.call_function(name, "encode_tfvars", ["text"])
        assert failure.value.path == (0,)


def test_needs_no_grpc():
    code = "import sys, berm.providers.catalog, berm.providers.builtin.terraform; print('grpc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout == b"False\n"
