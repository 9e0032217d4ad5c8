"""The utility providers are not asked to upgrade current objects. The same binary under a stranger's name is."""

import contextlib
import json

import pytest
from msgspec.structs import replace

from berm.model.addresses import ProviderSource
from berm.providers.plugin.launch import UTILITY_PROVIDERS
from berm.values.equality import same
from tests.providers.conftest import Driver, configuration

KEEPERS = {"keepers": {"zone": "café", "empty": "", "none": None}}
VALIDITY = {"validity_period_hours": 12, "allowed_uses": ["cert_signing", "digital_signature"]}
FILE = {"filename": "note.txt", "content": "café\n"}
SETTINGS = {
    "archive_file": {
        "type": "zip",
        "output_path": "out.zip",
        "source": [{"filename": name, "content": name} for name in ("b", "a", "é")],
    },
    "local_file": FILE,
    "local_sensitive_file": FILE,
    "null_resource": {"triggers": KEEPERS["keepers"]},
    "random_bytes": {"length": 8},
    "random_id": {"byte_length": 8, **KEEPERS},
    "random_integer": {"min": 2**62, "max": 2**62 + 9},
    "random_password": {"length": 8},
    "random_shuffle": {"input": ["b", "a", "a"]},
    "random_string": {"length": 8, **KEEPERS},
    "time_offset": {"offset_days": -1},
    "time_rotating": {"rotation_days": 1},
    "time_sleep": {"create_duration": "1ms"},
    "tls_private_key": {"algorithm": "ED25519"},
}


@contextlib.asynccontextmanager
async def both(bench, lab, name):
    """The provider under its own name, and as a stranger's."""
    stranger = ProviderSource("registry.terraform.io", "example", name)
    bench.executables[stranger] = bench.executables[bench.source(name)] = lab.provider(name)
    async with bench.driving(name) as own:
        asked = await bench.catalog.start(stranger)
        bench.ok(await asked.configure(configuration(own.schema.configuration(), {})))
        yield own, Driver(name, own.schema, asked)


async def tls_settings(tls):
    key = (await tls.create("tls_private_key", algorithm="ED25519")).value["private_key_pem"]
    signed = {"private_key_pem": key, "subject": [{"common_name": "example.com"}]}
    authority = {**signed, **VALIDITY, "is_ca_certificate": True}
    issued = {
        "cert_request_pem": (await tls.create("tls_cert_request", **signed)).value["cert_request_pem"],
        "ca_cert_pem": (await tls.create("tls_self_signed_cert", **authority)).value["cert_pem"],
        "ca_private_key_pem": key,
    }
    return {"tls_cert_request": signed, "tls_self_signed_cert": authority, "tls_locally_signed_cert": issued | VALIDITY}


@pytest.mark.parametrize("name", UTILITY_PROVIDERS)
async def test_every_type_reads_as_its_provider_would_upgrade_it(bench, lab, monkeypatch, name):
    async with both(bench, lab, name) as (own, stranger):
        settings = SETTINGS | (await tls_settings(own) if name == "tls" else {})
        own_calls, strangers_calls = own.record_calls(monkeypatch), stranger.record_calls(monkeypatch)
        types = own.schema.type_names("managed")
        for type_name in types:
            stored = own.stored(type_name, await own.create(type_name, **settings.get(type_name, {})))
            read = bench.ok(await own.provider.upgrade(type_name, stored))
            upgraded = bench.ok(await stranger.provider.upgrade(type_name, stored))
            assert same(read.value, upgraded.value), type_name
            assert read.private == upgraded.private
        assert "UpgradeResourceState" not in own_calls
        assert strangers_calls.count("UpgradeResourceState") == len(types) > 0


async def test_an_object_that_does_not_fit_goes_to_the_provider(bench):
    async with bench.driving("random") as random:
        made = await random.create("random_pet")
        stored = random.stored("random_pet", made)

        def with_attributes(**changed):
            return replace(stored, attributes=json.dumps(json.loads(stored.attributes) | changed).encode())

        assert bench.ok(await random.provider.upgrade("random_pet", with_attributes(dropped=1))).value == made.value
        assert (await random.provider.upgrade("random_pet", with_attributes(length=[]))).failed


@pytest.mark.parametrize("written", ["1.50", "1.0", "1e3", "true"])
async def test_another_kind_of_value_is_converted_by_the_provider(bench, lab, written):
    async with both(bench, lab, "null") as (own, stranger):
        stored = own.stored("null_resource", await own.create("null_resource"))
        edited = replace(stored, attributes=f'{{"id": "1", "triggers": {{"n": {written}}}}}'.encode())
        for driver in (own, stranger):
            assert bench.ok(await driver.provider.upgrade("null_resource", edited)).value["triggers"]["n"] == written
