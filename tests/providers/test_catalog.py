"""Schemas: equal to the peer's, cached safely, and fetched with as few processes as possible."""

import asyncio
import os
import shutil

import pytest
from msgspec.structs import replace

from berm.diagnostics import BermError
from berm.providers.plugin.connection import Connection
from berm.providers.plugin.schema_cache import SchemaCache, binary_identity
from berm.values.types import STRING


@pytest.fixture
def bench(bench, tmp_path):
    bench.cache = tmp_path / "cache"
    return bench


async def fetched(bench, name="null"):
    """The managed types, and how many processes it took to learn them."""
    async with bench.opened() as catalog:
        return list((await catalog.schema(bench.source(name))).type_names("managed")), len(bench.launcher.taken)


async def test_documents_equal_terraforms(bench, terraform):
    names = ("local", "time", "tls", "kubernetes")
    required = "".join(f'{name} = {{ source = "hashicorp/{name}" }}\n' for name in names)
    terraform.write(f"terraform {{\nrequired_providers {{\n{required}}}\n}}\n")
    terraform.init()
    expected = terraform.json("providers", "schema", "-json")["provider_schemas"]
    for _ in ("fetched", "cached"):
        async with bench.opened() as catalog:
            sources = map(bench.source, names)
            assert {str(each): await catalog.schema_document(each) for each in sources} == expected


async def test_blocks(bench):
    async with bench.opened() as catalog:
        schema = await catalog.schema(bench.source("tls"))
        request = schema.resource("managed", "tls_cert_request").block
        assert request.attributes["private_key_pem"].sensitive
        assert request.blocks["subject"].nesting == "list"
        assert request.blocks["subject"].block.attributes["common_name"].type is STRING
        assert schema.resource("data", "tls_cert_request") is schema.function("none") is schema.meta() is None


async def test_one_process_serves_the_schema_and_the_first_start(bench):
    null = bench.source("null")
    async with bench.opened() as catalog:
        first, second = await asyncio.gather(catalog.schema(null), catalog.schema(null))
        await catalog.start(null)
        assert (first is second, len(bench.launcher.taken)) == (True, 1)
        await catalog.start(null)
        assert len(bench.launcher.taken) == 2


async def test_copies_and_links_share_an_entry_and_a_replacement_does_not(bench, lab):
    assert await fetched(bench) == (["null_resource"], 1)
    assert await fetched(bench) == (["null_resource"], 0)
    copy = bench.executables[bench.source("null")] = bench.directory / lab.provider("null").name
    shutil.copy(lab.provider("null"), copy)
    os.link(copy, bench.directory / "link")
    assert await fetched(bench) == (["null_resource"], 0)
    before = copy.stat()
    shutil.copyfile(lab.provider("local"), copy)
    os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert await fetched(bench) == (["local_file", "local_sensitive_file"], 1)


async def test_a_damaged_entry_is_fetched_again(bench):
    await fetched(bench)
    (entry,) = bench.cache.glob("*/*")
    good = entry.read_bytes()
    for damaged in (
        b"",
        good[:-1],
        good.replace(b"null_resource", b"null_resourcf"),
        good.replace(b" 1\n", b" 2\n", 1),
    ):
        entry.write_bytes(damaged)
        assert await fetched(bench) == (["null_resource"], 1)
    assert await fetched(bench) == (["null_resource"], 0)


async def test_an_unwritable_cache_is_no_error(bench):
    bench.cache.write_text("in the way")
    assert await fetched(bench) == (["null_resource"], 1)


def test_identity_without_a_build_id(tmp_path):
    program = tmp_path / "program"
    assert binary_identity(program) is None
    program.write_bytes(b"#!/bin/sh\n")
    assert binary_identity(program) is None
    program.write_bytes(b"\x7fELF one")
    before = binary_identity(program)
    (tmp_path / "new").write_bytes(b"\x7fELF two")
    (tmp_path / "new").replace(program)
    assert before != binary_identity(program) == binary_identity(program)


async def test_a_missing_provider(bench):
    with pytest.raises(BermError, match=r'hashicorp/absent is not installed. Run "berm init"'):
        await fetched(bench, "absent")


@pytest.mark.parametrize("optional", [True, False])
async def test_a_process_is_asked_for_a_cached_schema_only_if_it_needs_that(bench, lab, monkeypatch, optional):
    await fetched(bench)
    cache, identity = SchemaCache(bench.cache / "schemas"), binary_identity(lab.provider("null"))
    cache.save(identity, replace(cache.load(identity), capabilities={"schema_optional": int(optional)}))
    calls, send = [], Connection.call
    monkeypatch.setattr(Connection, "call", lambda self, name, fields: calls.append(name) or send(self, name, fields))
    async with bench.opened() as catalog:
        await catalog.start(bench.source("null"))
    assert calls == ([] if optional else ["GetProviderSchema"])
