import random
import re
from textwrap import dedent

import pytest

from berm.diagnostics import Diagnostic
from berm.model.address_parsing import parse_address
from berm.model.plans import Deferral, Importing, Invocation, OutputChange, Undo
from berm.report.alignment import align
from berm.report.plan_text import render_plan
from berm.values.core import SENSITIVE, Marked, Object
from berm.values.types import NUMBER, STRING
from tests.report.samples import BLOCK, PROVIDER, SCHEMAS, SPAN, change, plan, thing


def text(*changes, concise=False, **fields):
    made = plan(*changes, **fields)
    plain = render_plan(made, SCHEMAS, color=False, concise=concise)
    assert re.sub("\x1b\\[[0-9]+m", "", render_plan(made, SCHEMAS, color=True, concise=concise)) == plain
    return plain


def body(rendered):
    return dedent(re.search(r'"a" \{\n(.*?)\n    \}\n', rendered, re.DOTALL)[1])


DIFFS = {
    "set": (
        thing(set=["a", "b", "c"]),
        thing(set=["b", "c", "d"]),
        [],
        """
        ~ set = [
            - "a",
            + "d",
              # (2 unchanged elements hidden)
          ]""",
    ),
    "list element edited in place": (
        thing(list=["a", "b", "c", "d"]),
        thing(list=["a", "x", "c", "d"]),
        [("list", 1)],
        """
        ~ list = [
              "a",
            ~ "b" -> "x", # forces replacement
              "c",
              # (1 unchanged element hidden)
          ]""",
    ),
    "list shifted": (
        thing(list=["a", "b", "c"]),
        thing(list=["b", "c", "d"]),
        [],
        """
        ~ list = [
            - "a",
              "b",
              "c",
            + "d",
          ]""",
    ),
    "map": (
        thing(map={"a": "1", "kept": "2"}),
        thing(map={"b\x1b": "1", "kept": "2"}),
        [("map",)],
        r"""
        ~ map = { # forces replacement
            - "a"     = "1" -> null
            + "b\x1b" = "1"
              # (1 unchanged element hidden)
          }""",
    ),
    "set of nested attributes": (
        thing(routes=[{"port": 1}]),
        thing(routes=[{"port": 2}]),
        [("routes",)],
        """
        ~ routes = [
            - { # forces replacement
                - port = 1 -> null
              },
            + { # forces replacement
                + port = 2
              },
          ]""",
    ),
    "blocks": (
        thing(rule=[{"port": 1}, {"port": 2}], step=[{"port": 1, "note": "n"}], zone={"x": {}}),
        thing(rule=[{"port": 2}], step=[{"port": 3, "note": "n"}], zone={"x": {}, "y": {}}),
        [("step", 0, "port")],
        """
        - rule {
            - port = 1 -> null
          }
        ~ step {
            ~ port = 1 -> 3 # forces replacement
              # (1 unchanged attribute hidden)
          }
        + zone "y" {}

          # (2 unchanged blocks hidden)""",
    ),
    "unknown blocks": (
        thing(),
        thing({"step": BLOCK.type.attributes["step"].unknown}),
        [],
        "+ step (known after apply)",
    ),
    "only a final newline": (
        thing(text="a\nb"),
        thing(text="a\nb\n"),
        [],
        """
        ~ text = <<-EOT # whitespace changes
              a
              b
          EOT""",
    ),
    "control characters in lines": (
        thing(text="a\nb"),
        thing(text="a\n\x1b[2Jb\r"),
        [],
        r"""
        ~ text = <<-EOT
              a
            - b
            + \x1b[2Jb\r
          EOT""",
    ),
    "JSON too deep to lay out": (thing(), thing(text="[" * 400 + "]" * 400), [], f'+ text = "{"[" * 400}{"]" * 400}"'),
    "empty to null is noise": (thing(text="", id="1"), thing(id="2"), [], '~ id = "1" -> "2"'),
    "unless it is the whole change": (thing(text=""), thing(), [], '- text = "" -> null'),
    "becomes sensitive": (
        thing(text="s"),
        thing({"text": Marked("s", SENSITIVE)}),
        [],
        """
        # Warning: this attribute value will be marked as sensitive
        # after applying this change. The value is unchanged.
        ~ text = (sensitive value)""",
    ),
}


@pytest.mark.parametrize(("before", "after", "forced", "expected"), DIFFS.values(), ids=DIFFS)
def test_diff(before, after, forced, expected):
    assert body(text(change("update", before, after, replace_paths=tuple(forced)))) == dedent(expected).strip("\n")


@pytest.mark.parametrize("concise", [False, True])
@pytest.mark.parametrize("action", ["create", "update", "delete", "delete-create", "forget", "no-op"])
def test_secrets_stay_masked(action, concise):
    def holding(secret):
        marked = Marked(thing(map={secret: secret})["map"], SENSITIVE)
        return thing({"map": marked}, token=secret, login=[{"user": "u", "password": secret}])

    old, new = holding("hunter1"), holding("hunter2")
    shown = change(action, action != "create" and old, action not in ("delete", "forget") and new)
    shown.importing = Importing("i")
    outputs = {"o": OutputChange("update", "hunter1", "hunter2", before_sensitive=True)}
    rendered = text(shown, outputs=outputs, concise=concise)
    assert "hunter" not in rendered
    assert "~ o = (sensitive value)" in rendered


def test_pets_come_first_and_changes_give_their_place_and_undo():
    after = thing({"id": STRING.unknown}, text="b")
    fields = {"replace_paths": (("text",),), "write_only_paths": (("key_wo",),), "undo": Undo("none", "it holds data")}
    assert text(change("delete-create", thing(id="1", text="a"), after, span=SPAN, pet=True, **fields)) == dedent("""
        Data loss: this plan destroys 1 object that holds data. That cannot be undone.
          ! test_thing.a must be replaced (at main.tf:2)

        Resource actions are indicated with the following symbols:
        -/+ destroy and then create replacement

        Berm will perform the following actions:

          # test_thing.a must be replaced
          # (undo: none; it holds data)
          # (at main.tf:2)
        -/+ resource "test_thing" "a" {
              ~ id     = "1" -> (known after apply)
              + key_wo = (write-only attribute)
              ~ text   = "a" -> "b" # forces replacement
            }

        Plan: 1 to add, 0 to change, 1 to destroy.
        """)


OLD, ONE, TWO = parse_address("test_thing.old"), thing(id="1"), thing(id="2")


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (change("no-op", ONE, ONE, previous_address=OLD), "# test_thing.old has moved to test_thing.a"),
        (change("update", ONE, TWO, previous_address=OLD), "in-place\n  # (moved from test_thing.old)"),
        (change("update", ONE, TWO, importing=Importing("i")), '# (imported from "i")'),
        (
            change("no-op", ONE, ONE, importing=Importing("i")),
            "Plan: 1 to import, 0 to add, 0 to change, 0 to destroy.",
        ),
        (change("forget", ONE), "Plan: 0 to add, 0 to change, 0 to destroy, 1 to forget."),
        (change("delete", ONE, deposed="0a"), "# test_thing.a (deposed object 0a) will be destroyed"),
        (change("create-delete", ONE, TWO, reason="replace_because_tainted"), "is tainted, so must be replaced"),
        (change("delete", ONE, address='test_thing.a["k"]', reason="delete_because_each_key"), 'key ["k"] is not in'),
        (change("delete", ONE, reason="delete_because_wrong_repetition"), "resource uses count or for_each"),
        (change("no-op", ONE, ONE), "No changes. Your infrastructure matches the configuration."),
    ],
)
def test_wording(shown, expected):
    assert expected in text(shown)


def test_only_relevant_drift_is_shown_unless_refreshing():
    drift = [change("update", thing(text="a", arn="x"), thing(text="b", arn="y"))]
    other = change("create", after=ONE, address="test_thing.b")
    assert "outside" not in text(other, drift=drift)
    relevant = text(other, drift=drift, relevant=[(drift[0].address, ("text",))])
    assert body(relevant) == '~ text = "a" -> "b"\n  # (1 unchanged attribute hidden)'
    assert body(text(drift=drift, mode="refresh-only")) == '~ arn  = "x" -> "y"\n~ text = "a" -> "b"'


def test_deferred_and_failed_plans_never_say_no_changes():
    assert text(deferred=[Deferral("test_thing.a", "count is unknown", SPAN)]) == (
        "\nDeferred: 1 declaration will be planned once this plan is applied.\n"
        "  ? test_thing.a: count is unknown (at main.tf:2)\n"
    )
    assert text(diagnostics=[Diagnostic("Oops")]).startswith("\nPlanning failed.")


def test_invocations():
    created, config = change("create", after=ONE), Object(port=1, note=STRING.null)
    ping = parse_address("action.test_ping.p")
    invocations = [
        Invocation(ping, PROVIDER, config, created.address, "after_create"),
        Invocation(ping, PROVIDER, config),
    ]
    rendered = text(created, invocations=invocations)
    action = '    action "test_ping" "p" {\n        config {\n            port = 1\n        }\n    }\n'
    assert f"# Actions to be invoked after this change in order:\n{action}" in rendered
    assert f"# action.test_ping.p will be invoked\n{action}" in rendered
    assert "0 to destroy. Actions: 2 to invoke." in rendered


def test_concise_folds_like_changes():
    changes = [change("create", after=thing(id=str(n)), address=f"test_thing.a[{n}]", span=SPAN) for n in range(50)]
    changes += [change("update", ONE, TWO, f'test_thing.b["{key}"]', undo=Undo("full")) for key in "xy"]
    changes.append(change("update", ONE, thing(id="1", text="t"), 'test_thing.b["z"]'))
    outputs = {"n": OutputChange("create", NUMBER.null, 1)}
    assert text(*changes, outputs=outputs, concise=True) == dedent("""
        Berm will perform the following actions:

          + test_thing.a[0..49] (50 instances) will be created  main.tf:2
          ~ test_thing.b["x"], test_thing.b["y"] (2 instances) will be updated in-place: id (undo: full)
          ~ test_thing.b["z"] will be updated in-place: text

        Plan: 50 to add, 3 to change, 0 to destroy.

        Changes to Outputs:
          + n = 1
        """)


def test_large_collections():
    def large(start):
        ports = range(start, start + 5000)
        return thing(rule=[{"port": port} for port in ports], list=[str((port + 1) // 2 % 3) for port in ports])

    assert "# (4999 unchanged blocks hidden)" in text(change("update", large(0), large(1)))


def test_alignment_is_a_longest_common_subsequence():
    generator = random.Random(1)
    for _ in range(300):
        before, after = (generator.choices("abcd", k=generator.randrange(9)) for _ in range(2))
        row = [0] * (len(after) + 1)
        for item in before:
            above, row = row, [0]
            for index, other in enumerate(after):
                row.append(above[index] + 1 if item == other else max(above[index + 1], row[-1]))
        common = [(before[removed.stop], after[added.stop]) for removed, added, kept in align(before, after) if kept]
        assert len(common) == row[-1]
        assert all(old == new for old, new in common)
