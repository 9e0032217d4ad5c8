import json
from decimal import Decimal

import pytest
from msgspec.structs import replace

from berm.diagnostics import BermError
from berm.model.address_parsing import parse_address
from berm.model.state import State, StoredOutput
from berm.store.comparison import same_content
from berm.store.statefile import decode_state, encode_state
from berm.values.core import List, Tuple
from berm.values.types import NUMBER
from tests.store.memory import at, creating, local_store, thing

AWS = 'provider["registry.terraform.io/hashicorp/aws"]'
KEYED = 'module.net.provider["registry.opentofu.org/hashicorp/aws"].region'
PLAIN = {"schema_version": 0, "attributes": {"id": "a"}, "sensitive_attributes": []}


def document(*resources, **top):
    head = {"version": 4, "terraform_version": "1.11.5", "serial": 7, "lineage": "l", "outputs": {}}
    return head | {"resources": list(resources), "check_results": None} | top


def resource(*instances, **fields):
    return {"mode": "managed", "type": "aws_vpc", "name": "a", "provider": AWS, **fields, "instances": list(instances)}


def decode(plain):
    return decode_state(json.dumps(plain).encode(), "the.tfstate")


def test_everything_survives_in_the_peers_layout():
    full = {
        "index_key": 0,
        "status": "tainted",
        "schema_version": 2,
        "attributes": {"id": "é", "big": 2**80},
        "sensitive_attributes": [[{"type": "get_attr", "value": "id"}]],
        "identity_schema_version": 1,
        "identity": {"id": "x"},
        "private": "bnVsbA==",
        "dependencies": ["module.net.aws_vpc.a"],
        "create_before_destroy": True,
        "skip_destroy": True,
    }
    keyed = resource(*({"index_key": key, "provider": f'{KEYED}["{key}"]'} | PLAIN for key in ("east", "west")))
    del keyed["provider"]
    original = document(
        resource({"schema_version": 0, "attributes_flat": {"id": "old"}, "sensitive_attributes": []}, mode="data"),
        resource(
            full, {"index_key": 0, "deposed": "00000001"} | PLAIN, {"index_key": 2} | PLAIN, {"index_key": 10} | PLAIN
        ),
        {"module": 'module.net["a.b"]'} | keyed,
        outputs={"o": {"value": [1], "type": ["list", "number"], "sensitive": True}},
        check_results=[{"object_kind": "check", "config_addr": "check.a", "status": "pass", "objects": None}],
    )
    state = decode(original)
    assert state.objects[parse_address("aws_vpc.a[0]")].private == b"null"
    assert state.objects[parse_address('module.net["a.b"].aws_vpc.a["west"]')].provider.key == "west"
    state.objects = dict(reversed(state.objects.items()))
    assert encode_state(state).decode() == json.dumps(original, indent=2) + "\n"


def test_many_resources_have_the_peers_layout_and_share_their_dependencies():
    names = [f"a{number:03}" for number in range(300)]
    chain = [{"dependencies": [f"aws_vpc.{name}" for name in names[:count]]} if count else {} for count in range(300)]
    for original in (
        document(),
        document(*(resource(PLAIN | more, name=n) for n, more in zip(names, chain, strict=True))),
    ):
        state = decode(original)
        assert encode_state(state).decode() == json.dumps(original, indent=2) + "\n"
    assert len({id(name) for stored in state.objects.values() for name in stored.dependencies}) == 299


def test_fields_that_berm_has_no_use_for_are_written_back(tmp_path):
    instances = [{"index_key": key} | PLAIN | {"depends_on": ["aws_vpc.b"], "newer": {"key": key}} for key in (0, 1)]
    outputs = {"o": {"value": 1, "type": "number", "deprecated": "Use p."}}
    original = document(resource(*instances, newer=1), outputs=outputs, newer=[2**80])
    store = local_store(tmp_path)
    store.push(json.dumps(original).encode())
    assert json.loads(store.pull()) == original
    state = store.read()
    changed = parse_address("aws_vpc.a[1]")
    state.objects[changed] = replace(state.objects[changed], attributes=b'{"id": "b"}')
    state.outputs["o"] = StoredOutput(2)
    store.write(state)
    original["resources"][0]["instances"][1] = {"index_key": 1} | PLAIN | {"attributes": {"id": "b"}}
    original["outputs"]["o"]["value"] = 2
    assert json.loads((tmp_path / "terraform.tfstate").read_bytes()) == original | {"serial": 8}


def test_numbers_are_never_rounded():
    digits = "0.1000000000000000000000000000000000001"
    text = json.dumps(document(resource({"attributes": {"n": "N"}}), outputs={"o": {"value": "N", "type": "number"}}))
    state = decode_state(text.replace('"N"', digits).encode(), "x")
    assert state.outputs["o"].value == Decimal(digits)
    assert encode_state(state).count(digits.encode()) == 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("provider.terraform", 'provider["terraform.io/builtin/terraform"]'),
        ("module.a.provider.aws.west", 'module.a.provider["registry.opentofu.org/-/aws"].west'),
    ],
)
def test_provider_addresses_of_terraform_0_12(old, new):
    (stored,) = decode(document(resource(PLAIN, provider=old))).objects.values()
    assert str(stored.provider) == new


def test_bom_and_crlf():
    text = json.dumps(document(resource(PLAIN)), indent=2)
    saved = decode_state(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(), "x")
    assert encode_state(saved) == (text + "\n").encode()


def test_doubts_travel_in_one_extra_key():
    state = State(doubts={"create-a": creating("a")})
    assert decode_state(encode_state(state), "x") == state


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n"version": 4,\n"serial": oops}', "line 3"),
        (b'{"version": 4, "resources": [', "not complete JSON"),
        (b"\xff\xfe{\0}\0", "not complete JSON in UTF-8"),
        (b"\0" * 64, "not complete JSON"),
        (b'{"version":4,"check_results":' + b"[" * 100_000, "nested too deeply"),
        (b'{"version":4,"resources":[{"mode":"managed","instances":[{"attributes":{"a":"\xff"}}]}]}', "UTF-8"),
        ({}, "missing required field `version`"),
        ([], "Expected `object`"),
        ({"version": 3, "modules": []}, "version 3, and Berm reads version 4. Run"),
        ({"version": 5, "resources": {}}, "version 5, and Berm reads version 4. A newer"),
        (document(serial=-1), "$.serial"),
        (document(resource(PLAIN, PLAIN)), "lists aws_vpc.a twice"),
        (document(resource(PLAIN), resource(PLAIN)), "lists aws_vpc.a twice"),
        (document(resource(PLAIN, mode="odd")), "$.resources[0].mode"),
        (document(resource(PLAIN, provider="")), "no provider for aws_vpc.a"),
        (document(resource(PLAIN, provider="aws")), "'aws' is not the address of a provider"),
        (document(resource(PLAIN, module="net")), "'net' is not the address of a module"),
        (document(resource(PLAIN | {"attributes": []})), "attributes of aws_vpc.a are not an object"),
        (document(resource(PLAIN | {"sensitive_attributes": 1})), "sensitive_attributes of aws_vpc.a are not a list"),
        (document(resource(PLAIN | {"index_key": True})), "index_key"),
        (document(resource(PLAIN | {"private": "!"})), "private"),
        (document(resource(PLAIN | {"dependencies": [1]})), "dependencies of aws_vpc.a are not a list"),
        (document(outputs={"o": {"value": "hunter2", "type": "number"}}), 'output "o" does not fit'),
        (document(berm={"version": 2, "doubts": 0}), "newer Berm"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_states(content, message):
    with pytest.raises(BermError) as failure:
        decode_state(content if isinstance(content, bytes) else json.dumps(content).encode(), "the.tfstate")
    assert message in str(failure.value)
    assert "the.tfstate" in str(failure.value)
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(
    ("changes", "same"),
    [
        ({"attributes": b'{ "n": 1,\n "id": "\\u003c" }'}, True),
        ({"dependencies": ("b.b", "a.a")}, True),
        ({"attributes": b'{"id":"<","n":true}'}, False),
        ({"tainted": True}, False),
        ({"private": b"x"}, False),
    ],
)
def test_same_content_ignores_only_layout(changes, same):
    stored = replace(thing("<", n=1), dependencies=("a.a", "b.b"))
    other = replace(stored, **changes)
    assert same_content(State(objects={at("a"): stored}), State(objects={at("a"): other})) is same


def test_an_output_differs_by_its_type():
    as_list, as_tuple = (State(outputs={"o": StoredOutput(value)}) for value in (List([1], NUMBER), Tuple([1])))
    assert not same_content(as_list, as_tuple)


CONFIGURATION = """
module "m" {
  source   = "./m"
  for_each = toset(["a\\"b", "é"])
}
resource "terraform_data" "a" {
  count = 2
  input = { secret = sensitive("<x>"), n = 1.5 }
  lifecycle {
    precondition {
      condition     = count.index < 2
      error_message = "No."
    }
  }
}
output "o" {
  value = { set = toset([1]), nothing = null, empty = tolist([]) }
}
"""


@pytest.mark.parametrize("order", [("tofu", "terraform"), ("terraform", "tofu")])
def test_a_peer_takes_over_from_the_other_after_berm_wrote(order, request, tmp_path):
    first, second = map(request.getfixturevalue, order)
    first.write({"main.tf": CONFIGURATION, "m/main.tf": 'resource "terraform_data" "b" {}'})
    first.init()
    first.apply()
    store = local_store(tmp_path)
    with store.locked("test"):
        before = store.read()
        state = before.copy()
        state.objects[at("extra")] = thing("extra")
        store.write(state)
        del state.objects[at("extra")]
        store.write(state)
    assert len(before.objects) == 4
    assert same_content(store.read(), before)
    assert first.state()["serial"] == before.serial + 2
    for peer in (first, second):
        peer.init()
        peer.plan("-detailed-exitcode")
