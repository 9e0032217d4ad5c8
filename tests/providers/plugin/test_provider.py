"""Every call of the `Provider` protocol, against real providers."""

import asyncio

import pytest
from msgspec.structs import replace

from berm.model.providers import Remote
from berm.values.core import NULL, BadValue, Map, Object, Tuple
from berm.values.types import STRING, Unknown


async def test_lifecycle(bench):
    async with bench.driving("local") as local:
        made = await local.create("local_file", filename="note.txt", content="café")
        assert (bench.directory / "note.txt").read_text() == "café"
        loaded = bench.ok(await local.provider.upgrade("local_file", local.stored("local_file", made)))
        assert loaded == made
        assert bench.ok(await local.provider.read("local_file", loaded, None)).value is loaded.value

        config = local.config("local_file", filename="note.txt", content="café")
        assert bench.ok(await local.provider.plan("local_file", loaded, made.value, config, None)).value is loaded.value
        config = Object(config, content=Unknown(STRING, True, "ca"))
        reply = await local.provider.plan(
            "local_file", loaded, Object(made.value, content=config["content"]), config, None
        )
        assert reply.requires_replace == [("content",)]
        assert type(reply.remote.value["id"]) is Unknown

        query = local.config("local_file", "data", filename="note.txt")
        assert bench.ok(await local.provider.read_data("local_file", query, None)).value["content_base64"] == "Y2Fmw6k="
        await local.delete("local_file", loaded)
        assert not (bench.directory / "note.txt").exists()
        assert (
            bench.ok(await local.provider.read("local_file", loaded, None)).value
            is local.schema.resource("managed", "local_file").block.type.null
        )


async def test_many_calls_at_once_get_their_own_answers(bench):
    async with bench.driving("random") as random:
        numbers = [2**62 + each for each in range(40)]
        made = await asyncio.gather(*(random.create("random_integer", min=each, max=each) for each in numbers))
        assert [each.value["result"] for each in made] == numbers


async def test_diagnostics_name_the_attribute(bench):
    async with bench.driving("tls") as tls:
        config = tls.config("tls_private_key", algorithm="ROT13")
        (found,) = (await tls.provider.validate("managed", "tls_private_key", config)).diagnostics
        assert (found.severity, found.path) == ("error", ("algorithm",))
        assert "ROT13" in found.detail


async def test_identical_configurations_are_validated_once(bench, monkeypatch):
    async with bench.driving("random") as random:
        calls = random.record_calls(monkeypatch)

        def validate(length):
            return random.provider.validate("managed", "random_string", random.config("random_string", length=length))

        abandoned = asyncio.create_task(validate(0))
        waiting = asyncio.gather(*(validate(length) for length in (0, 5, 0, 5, 0)))
        await asyncio.sleep(0)
        abandoned.cancel()
        assert [reply.failed for reply in await waiting] == [True, False, True, False, True]
        assert (await validate(0)).failed
        assert len(calls) == 3


async def test_import(bench):
    async with bench.driving("random") as random:
        found = bench.ok(await random.provider.import_object("random_integer", "15,1,50", None))
        assert (found.value["result"], found.value["max"]) == (15, 50)
        assert (await random.provider.import_object("random_integer", "nonsense", None)).failed
        assert (await random.provider.import_object("random_integer", "", Object(id="1"))).failed


async def test_old_states_are_upgraded_and_newer_ones_refused(bench):
    async with bench.driving("random") as random:
        stored = random.stored("random_pet", await random.create("random_pet"))
        (found,) = (await random.provider.upgrade("random_pet", replace(stored, schema_version=99))).diagnostics
        assert found.summary == "Resource instance managed by newer provider version"
        old = replace(
            stored, attributes=b'{"id": "ab", "result": "ab", "length": 2, "number": false}', schema_version=1
        )
        assert bench.ok(await random.provider.upgrade("random_string", old)).value["numeric"] is False


async def test_ephemeral(bench):
    async with bench.driving("tls") as tls:
        config = tls.config("tls_private_key", "ephemeral", algorithm="ED25519")
        bench.ok(await tls.provider.validate("ephemeral", "tls_private_key", config))
        opened = bench.ok(await tls.provider.open_ephemeral("tls_private_key", config))
        assert opened.value["public_key_openssh"].startswith("ssh-ed25519 ")
        (refused,) = (await tls.provider.renew_ephemeral("tls_private_key", opened.private)).diagnostics
        assert refused.summary == "Ephemeral Resource Renew Not Implemented"
        bench.ok(await tls.provider.close_ephemeral("tls_private_key", opened.private))


async def test_action(bench):
    async with bench.driving("local") as local:
        config = local.config("local_command", "action", command="sh", arguments=["-c", "echo hello | tee done"])
        bench.ok(await local.provider.validate("action", "local_command", config))
        bench.ok(await local.provider.plan_action("local_command", config))
        assert not (bench.directory / "done").exists()
        said = []
        bench.ok(await local.provider.invoke_action("local_command", config, said.append))
        assert "hello" in "".join(said)
        assert (bench.directory / "done").exists()
        failing = local.config("local_command", "action", command="false")
        assert (await local.provider.invoke_action("local_command", failing, said.append)).failed


async def test_functions(bench):
    time = bench.source("time")
    async with bench.opened() as catalog:
        assert (await catalog.schema(time)).function("rfc3339_parse").parameters[0].type is STRING
        parsed = catalog.call_function(time, "rfc3339_parse", ["2024-02-29T12:00:00Z"])
        assert (parsed["year_day"], parsed["weekday_name"]) == (60, "Thursday")
        with pytest.raises(BadValue) as failure:
            catalog.call_function(time, "rfc3339_parse", ["yesterday"])
        assert failure.value.path == (0,)

        await (await catalog.start(time)).close()
        assert catalog.call_function(time, "rfc3339_parse", ["2024-02-29T12:00:00Z"]) is parsed
        assert len(bench.launcher.taken) == 1
        assert catalog.call_function(time, "rfc3339_parse", ["2025-01-01T00:00:00Z"])["year"] == 2025


async def test_stop_ends_a_running_call(bench):
    async with bench.driving("time") as time:
        config = time.config("time_sleep", create_duration="10m")
        planned = bench.ok(await time.provider.plan("time_sleep", Remote(), config, config, None))
        sleeping = asyncio.create_task(time.provider.apply("time_sleep", NULL, planned, config, None))
        while not sleeping.done():
            await asyncio.sleep(0.05)
            await time.provider.stop()
        assert sleeping.result().failed


async def test_aws(bench, moto):
    async with bench.driving("aws") as aws:
        provider, kind = aws.provider, "aws_ssm_parameter"
        made = await aws.create(kind, name="token", type="SecureString", value_wo="hunter2", value_wo_version=1)
        assert aws.schema.resource("managed", kind).block.write_only == ["value_wo"]
        assert made.value["value_wo"] is STRING.null
        live = moto.client("ssm").get_parameter(Name="token", WithDecryption=True)
        assert live["Parameter"]["Value"] == "hunter2"

        assert made.identity == {"account_id": "123456789012", "name": "token", "region": "us-east-1"}
        assert bench.ok(await provider.upgrade(kind, aws.stored(kind, made))).identity == made.identity
        imported = bench.ok(await provider.import_object(kind, "", made.identity))
        reply = await provider.read(kind, imported, None)
        assert (bench.ok(reply).value["arn"], reply.remote.identity) == (made.value["arn"], made.identity)

        flat = replace(
            aws.stored(kind, made), attributes=b"", flat_attributes={"id": "x", "tags.%": "1", "tags.a": "b"}
        )
        assert bench.ok(await provider.upgrade(kind, flat)).value["tags"] == Map({"a": "b"}, STRING)
        await aws.delete(kind, made)
        assert (await provider.read_data(kind, aws.config(kind, "data", name="token"), None)).failed
        while provider.last_activity(kind) != "SSM/GetParameter answered ParameterNotFound":
            await asyncio.sleep(0.01)
        assert moto.client("ssm").describe_parameters()["Parameters"] == []

        # No provider in the lab completes a move, but this one repeats what it was asked.
        rule = replace(flat, attributes=b'{"id": "r"}', flat_attributes=None, schema_version=2)
        (found,) = (await provider.move("aws_vpc_security_group_egress_rule", "aws_vpc", rule)).diagnostics
        assert "Source Provider Address: registry.terraform.io/hashicorp/aws" in found.detail
        assert "Source Resource Type: aws_vpc\n" in found.detail
        assert "Target Resource Type: aws_vpc_security_group_egress_rule" in found.detail


async def test_protocol_6(bench, kube):
    async with bench.driving("kubernetes") as kubernetes:
        provider, kind = kubernetes.provider, "kubernetes_config_map_v1"
        made = await kubernetes.create(kind, metadata=[{"name": "plugin-client"}], data={"a": "b"})
        path = "/api/v1/namespaces/default/configmaps/plugin-client"
        assert kube.request("GET", path)[1]["data"] == {"a": "b"}
        assert made.identity["name"] == "plugin-client"
        assert bench.ok(await provider.upgrade(kind, kubernetes.stored(kind, made))) == made
        older = replace(kubernetes.stored(kind, made), identity=b'{"name": "plugin-client"}', identity_version=0)
        assert bench.ok(await provider.upgrade(kind, older)).identity["name"] == "plugin-client"
        await kubernetes.delete(kind, made)
        assert kube.request("GET", path)[0] == 404

        name = bench.source("kubernetes")
        decoded = bench.catalog.call_function(
            name, "manifest_decode", ["apiVersion: v1\nkind: A\nmetadata: {name: a}\nx: [1, true, 0.5]"]
        )
        assert decoded["x"] == Tuple([1, True, 0.5])
        assert "kind: A" in bench.catalog.call_function(name, "manifest_encode", [decoded])
