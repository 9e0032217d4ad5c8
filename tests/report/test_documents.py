"""Generated configuration, graphs, and the corners of the state views and plan JSON that the peer's stack lacks."""

import json
from textwrap import dedent

import pytest

from berm.diagnostics import BermError
from berm.model.address_parsing import parse_address
from berm.model.declarations import Configuration, Module
from berm.model.plans import Importing
from berm.model.state import State, StoredObject, StoredOutput
from berm.report.dot import render_graph
from berm.report.generated_config import generate_config
from berm.report.plan_json import plan_json
from berm.report.state_views import output_raw, render_object, render_outputs
from berm.values.core import NULL, Object, Tuple
from tests.report.samples import PROVIDER, SCHEMAS, change, plan, thing

ADDRESS = parse_address("test_thing.a")


def test_generated_config():
    found = thing(
        id="1",
        arn="x",
        text='{"a":["${b}"]}',
        token="hunter2",
        map={"for": "1", "a b": "2"},
        routes=[{"port": 1, "note": ""}],
        login=[{"user": "u", "password": "hunter2"}],
    )
    changes = [change("no-op", found, found, importing=Importing("1\n2", generate=True)), change("create", after=found)]
    assert generate_config(changes, SCHEMAS).split("\n", 2)[2] == dedent(r"""
        # __generated__ by Berm from "1\n2"
        resource "test_thing" "a" {
          key_wo = null
          list   = null
          map = {
            "a b" = "2"
            "for" = "1"
          }
          routes = [
            {
              note = null
              port = 1
            },
          ]
          set = null
          text = jsonencode({
            a = ["$${b}"]
          })
          token = null # sensitive
          login {
            password = null # sensitive
            user     = "u"
          }
        }
        """)
    assert generate_config(changes[1:], SCHEMAS) == ""


def test_graph():
    assert render_graph({'a["x"]': ["b", "b"]}).splitlines()[3:] == [
        r'  "a[\"x\"]" [label="a[\"x\"]"];',
        '  "b" [label="b"];',
        r'  "a[\"x\"]" -> "b";',
        "}",
    ]


def test_stored_object_is_masked_by_state_and_schema():
    stored = StoredObject(
        provider=PROVIDER,
        attributes=b'{"id": "1", "text": "hunter2", "token": "hunter2"}',
        sensitive_attributes=b'[[{"type": "get_attr", "value": "text"}]]',
        tainted=True,
    )
    assert render_object(ADDRESS, stored, SCHEMAS, False) == dedent("""\
        # test_thing.a: (tainted)
        resource "test_thing" "a" {
            id    = "1"
            text  = (sensitive value)
            token = (sensitive value)
        }
        """)


@pytest.mark.parametrize(
    ("fields", "schemas", "expected"),
    [
        ({"attributes": b"{}", "schema_version": 2}, SCHEMAS, "stored in schema version 2"),
        ({"attributes": b'{"gone": 1}'}, SCHEMAS, 'unsupported attribute "gone"'),
        ({"attributes": b"null"}, SCHEMAS, "an object is required"),
        ({"attributes": b"{}"}, {}, 'Run "berm init"'),
    ],
)
def test_undecodable_object(fields, schemas, expected):
    with pytest.raises(BermError, match=expected):
        render_object(ADDRESS, StoredObject(provider=PROVIDER, **fields), schemas, False)


def test_outputs():
    assert output_raw("o", StoredOutput(True)) == "true"
    assert "\x1b" not in render_outputs({"o": StoredOutput("a\n\x1b[2J")})
    for value in (NULL, Tuple([1])):
        with pytest.raises(BermError, match="Unsupported value for raw output"):
            output_raw("o", StoredOutput(value))


def test_plan_json_of_imports_deposed_and_untargeted_objects():
    one, identity = thing(id="1"), Object(id="1")
    untargeted = StoredObject(provider=PROVIDER, attributes=b'{"gone": 1}', schema_version=7)
    made = plan(
        change("no-op", one, one, importing=Importing(identity=identity), after_identity=identity),
        change("delete", one, deposed="0a"),
        prior=State(objects={parse_address("module.a.module.b.test_thing.c"): untargeted}),
    )
    document = json.loads(plan_json(made, Configuration(module=Module(directory=".")), SCHEMAS))
    imported, deposed = document["resource_changes"]
    assert imported["change"]["importing"] == {"identity": {"id": "1"}}
    assert (deposed["deposed"], deposed["change"]["after"]) == ("0a", None)
    assert [each["identity"] for each in document["planned_values"]["root_module"]["resources"]] == [{"id": "1"}]
    (old,) = document["prior_state"]["values"]["root_module"]["child_modules"][0]["child_modules"][0]["resources"]
    assert (old["schema_version"], old["values"]) == (7, {"gone": 1})
