"""The data files against the real providers: their names against the schemas, their lookups against servers."""

import asyncio
import contextlib
import http.server
import re
import threading
from pathlib import Path

import pytest

from berm.engine.knowledge import facts as knowledge
from berm.engine.knowledge.facts import data_file
from berm.engine.lookups import Lookups
from berm.model.addresses import ProviderAddress, builtin_provider
from berm.model.host import Host
from berm.providers.builtin.table import BUILTINS, builtin_providers
from berm.values.json_codec import inferred
from tests.lab.install import PROVIDERS
from tests.lab.servers import LOOPBACK
from tests.providers.conftest import Bench, source

NAMES = sorted(path.stem for path in Path(knowledge.__file__).parent.glob("*.toml"))
FIELD = r"\{([\w.]+)\}"


def bench_for(name, lab, directory, environment):
    bench = Bench(lab, directory, environment)
    if name in BUILTINS:
        host = Host(root=directory, environment=environment, cache=directory)
        bench.builtins[source(name)] = builtin_providers(host)[builtin_provider(name)]
    elif name in PROVIDERS:
        bench.executables[source(name)] = lab.provider(name)
    else:
        plugins = lab.prefix("helm-and-postgresql-providers") / "plugins"
        (bench.executables[source(name)],) = plugins.glob(f"**/terraform-provider-{name}_*")
    return bench


def part(block, path):
    """The attribute or nested block at a dotted path, if there is one."""
    *outer, last = (step for step in path.split(".") if not step.isdigit())
    for step in outer:
        if step not in block.nested:
            return None
        block = block.nested[step].block
    return block.attributes.get(last) or block.blocks.get(last)


def faults(block, facts, context):
    fields = [name for template in facts.lookup for name in re.findall(FIELD, template) if name not in context]
    senders = [name for names in facts.file_backed.values() for name in names]
    texts = [*facts.hangs_on, *facts.file_backed, *filter(None, [facts.local_path])]
    for name in (*fields, *senders, *texts, *facts.overwrite_switches, *facts.one_way, *facts.mirrors, *facts.harmless):
        if not (found := part(block, name)):
            yield f"{name} does not exist"
        elif name in facts.harmless and not found.sensitive:
            yield f"{name} is not sensitive"
        elif name in facts.overwrite_switches and found.type.kind != "bool":
            yield f"{name} is not a bool"
        elif name in texts and found.type.kind != "string":
            yield f"{name} is not a string"


@pytest.mark.parametrize("name", NAMES)
def test_every_name_is_in_the_schema(name, lab, tmp_path, command_env):
    async def read_schema():
        async with bench_for(name, lab, tmp_path, command_env).opened() as catalog:
            return await catalog.schema(source(name))

    schema, data = asyncio.run(read_schema()), data_file(name)
    listed = {*data.pets, *data.configure_pets, *data.fresh, *data.state_only, *data.types}
    assert listed
    assert listed - set(schema.type_names("managed")) == set()
    assert [
        f"{type_name}: {fault}"
        for type_name, facts in data.types.items()
        for fault in faults(schema.resource("managed", type_name).block, facts, data.context)
    ] == []
    for type_name, attribute in data.context.values():
        assert attribute in schema.resource("data", type_name).block.attributes


@pytest.mark.parametrize("name", NAMES)
def test_lists_agree(name):
    data = data_file(name)
    assert not data.pets & data.configure_pets
    assert not data.state_only & {*data.pets, *data.configure_pets, *data.fresh, *data.types}
    for type_name, facts in data.types.items():
        assert not (facts.pet or facts.configures_pet or facts.fresh or facts.state_only), "the lists say these"
        assert type_name in data.fresh or not facts.overwrite_switches
        assert type_name not in data.fresh or not facts.local_path


def test_creates_that_overwrite_are_not_fresh():
    overwriting = {
        "aws": r"_attachment$|^aws_(default_|s3_|sns_topic|sqs_|ecs_cluster|cloudwatch_event_rule|iam_.*_policy$)",
        "google": r"_iam_(binding|member|policy)$|_bucket_object$|_project_service$",
        "kubernetes": r"_default_|_data$",
    }
    found = {each for name, rule in overwriting.items() for each in data_file(name).fresh if re.search(rule, each)}
    assert found == {"aws_ec2_transit_gateway_vpc_attachment"}  # A second one for the same VPC is refused.


def sightings(bench, name, objects, **settings):
    """For `{type: attributes}`, what the engine's lookup makes of each: found, absent or unknown."""

    async def look_for_all():
        async with bench.driving(name, **settings) as driver:
            lookups = Lookups({source(name): driver.schema}, str(bench.directory))

            async def look(type_name):
                schema, facts = driver.schema.resource("managed", type_name), data_file(name).types[type_name]
                owner, planned = ProviderAddress(source(name)), inferred(objects[type_name])
                seen = await lookups.look(driver.provider, owner, schema, type_name, facts, planned)
                return type_name, "found" if seen.found else "absent" if seen.absent else "unknown"

            return dict(await asyncio.gather(*map(look, objects)))

    return asyncio.run(look_for_all())


def with_lookups(name):
    return {type_name: facts for type_name, facts in data_file(name).types.items() if facts.lookup}


def made_up(name):
    """Attributes of one object of each type that has a lookup."""
    return {
        type_name: dict.fromkeys(re.findall(FIELD, facts.lookup[-1]), "unmade")
        for type_name, facts in with_lookups(name).items()
    }


def test_aws_lookups_find_what_exists_and_nothing_else(moto, tofu, lab, tmp_path, command_env):
    bench = bench_for("aws", lab, tmp_path, command_env)
    tofu.write(Path(__file__).with_name("lookups.tf").read_text())
    tofu.init()
    tofu.apply("-parallelism=30")
    made = {
        each["type"]: each["instances"][0]["attributes"] for each in tofu.state()["resources"] if each["name"] == "it"
    }
    assert sightings(bench, "aws", made) == dict.fromkeys(made, "found")

    tofu.destroy("-parallelism=30", "-refresh=false", *(f"-target={type_name}.it" for type_name in made))
    never_made = {name: attributes for name, attributes in made_up("aws").items() if name not in made}
    del never_made["aws_route53_record"]
    settings = {"aws_s3_bucket_notification", "aws_s3_bucket_versioning", "aws_sns_topic_policy"}
    expected = {name: "found" if name in settings else "absent" for name in never_made | made}
    assert sightings(bench, "aws", never_made | made) == expected


@pytest.mark.parametrize(("name", "expected"), [("_a_b", "found"), ("_a_b.Example.com.", "found"), ("_a", "absent")])
def test_the_dns_record_lookup(moto, lab, tmp_path, command_env, name, expected):
    route53 = moto.client("route53")
    zone = route53.create_hosted_zone(Name="example.com", CallerReference="test")["HostedZone"]["Id"].split("/")[-1]
    record = {"Name": "_a_b.example.com.", "Type": "A", "TTL": 60, "ResourceRecords": [{"Value": "192.0.2.1"}]}
    changes = {"Changes": [{"Action": "CREATE", "ResourceRecordSet": record}]}
    route53.change_resource_record_sets(HostedZoneId=zone, ChangeBatch=changes)
    sought = {"aws_route53_record": {"zone_id": zone, "name": name, "type": "A"}}
    assert sightings(bench_for("aws", lab, tmp_path, command_env), "aws", sought) == {"aws_route53_record": expected}


def test_kubernetes_lookups(kube, lab, tmp_path, command_env):
    bench = bench_for("kubernetes", lab, tmp_path, command_env)

    def named(name, type_names):
        return {each: {"metadata": [{"namespace": "default", "name": name}]} for each in type_names}

    every = with_lookups("kubernetes")
    assert sightings(bench, "kubernetes", named("unmade", every)) == dict.fromkeys(every, "absent")
    for kind, spec in {"services": {"spec": {"ports": [{"port": 80}]}}, "configmaps": {}, "secrets": {}}.items():
        assert (
            kube.request("POST", f"/api/v1/namespaces/default/{kind}", {"metadata": {"name": "sought"}} | spec)[0]
            == 201
        )
    made = named("sought", ["kubernetes_service_v1", "kubernetes_config_map_v1", "kubernetes_secret"])
    made |= named("default", ["kubernetes_namespace_v1"])
    assert sightings(bench, "kubernetes", made) == dict.fromkeys(made, "found")


class NothingHere(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    do_CONNECT = do_GET


@contextlib.contextmanager
def empty_cloud():
    with http.server.ThreadingHTTPServer((LOOPBACK, 0), NothingHere) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()


def test_google_lookups_take_404_for_absent(lab, tmp_path, command_env):
    services = "artifact_registry big_query cloud_run_v2 compute dns pubsub secret_manager sql storage"
    with empty_cloud() as address:
        # Whatever has no endpoint setting is kept on loopback too.
        environment = command_env | {"HTTPS_PROXY": f"http://{address}", "GCE_METADATA_HOST": address}
        endpoints = {f"{name}_custom_endpoint": f"http://{address}/api/v1/" for name in services.split()}
        bench = bench_for("google", lab, tmp_path, environment)
        seen = sightings(bench, "google", made_up("google"), access_token="none", project="unmade", **endpoints)
    assert seen == dict.fromkeys(with_lookups("google"), "absent")
