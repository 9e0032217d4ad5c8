"""When a rollback happens, and how far back it goes, with resources that need no server."""

import json
import re

from tools.rollback_corpus.failure import failing_last


def note(text, name="note"):
    return f'resource "local_file" "{name}" {{\n filename = "{name}.txt"\n content = "{text}"\n}}\n'


def rounds(text, later):
    """The second resource's keys are known only once the first has been applied."""
    return f"""{note(text)}
        resource "terraform_data" "keys" {{ input = ["a"] }}
        resource "terraform_data" "each" {{
          for_each = toset(terraform_data.keys.output)
          {later}
        }}
    """


def test_a_first_apply_is_kept_until_asked(stack, tmp_path):
    assert stack.fail(note("first")) == {}
    (run_id,) = re.findall(r"berm rollback (\S+)", stack.output)
    assert stack.roll_back(run_id) == {"local_file.note": "removed"}
    assert not (tmp_path / "note.txt").exists()


def test_rollback_can_be_turned_off_and_asked_for_again_and_again(stack, tmp_path):
    stack.apply(note("first") + 'output "version" { value = 1 }')
    stack.apply(note("second") + 'output "version" { value = 2 }')
    assert stack.fail(note("third"), "-rollback=false") == {}
    for expected, version in (("second", 2), ("first", 1)):
        assert stack.roll_back() == {"local_file.note": "restored"}
        assert (tmp_path / "note.txt").read_text() == expected
        assert stack.berm.outputs() == {"version": version}


def test_moves_imports_and_forgetting_are_undone(stack):
    old = note("first") + 'resource "terraform_data" "old" {}\nresource "terraform_data" "forgotten" {}\n'
    stack.apply(old)
    before = stack.objects()
    stack.fail(f"""{note("second")}
        resource "terraform_data" "new" {{}}
        resource "terraform_data" "imported" {{}}
        moved {{
          from = terraform_data.old
          to   = terraform_data.new
        }}
        import {{
          to = terraform_data.imported
          id = "theirs"
        }}
        removed {{
          from = terraform_data.forgotten
          lifecycle {{ destroy = false }}
        }}
    """)
    assert stack.objects() == before


def test_a_failure_in_a_later_round_undoes_the_earlier_ones(stack, tmp_path):
    stack.apply(note("first"))
    results = stack.apply(rounds("second", "") + failing_last(["terraform_data.each"]), status=1)
    assert results == {
        "local_file.note": "restored",
        "terraform_data.keys": "removed",
        'terraform_data.each["a"]': "removed",
    }
    assert (tmp_path / "note.txt").read_text() == "first"
    history = stack.berm.json("history", "-json")["history"]
    assert [each["status"] for each in history] == ["rolled back", "succeeded"]


def test_a_later_round_that_cannot_be_planned_undoes_the_earlier_ones(stack, tmp_path):
    stack.apply(note("first"))
    results = stack.apply(rounds("second", "input = tonumber(each.key)"), status=1)
    assert results == {"local_file.note": "restored", "terraform_data.keys": "removed"}
    assert "tonumber" in stack.output
    stack.assert_is(note("first"))


def test_a_failed_provisioner_is_an_error_and_a_failed_check_is_not(stack, tmp_path):
    def step(command):
        return f"""
            resource "terraform_data" "step" {{
              depends_on = [local_file.note]
              provisioner "local-exec" {{ command = "{command}" }}
            }}
        """

    check = 'check "never" {\n assert {\n condition = local_file.note.id == ""\n error_message = "No."\n }\n}\n'
    stack.apply(note("first"))
    assert stack.apply(note("second") + check) == {}
    results = stack.apply(note("third") + step("exit 1"), status=1)
    assert results == {"local_file.note": "restored", "terraform_data.step": "partial"}
    assert (tmp_path / "note.txt").read_text() == "second"
    assert stack.fail(note("third") + step("exit 0")) == {"local_file.note": "kept", "terraform_data.step": "left"}


def test_a_failed_destroy_is_not_rolled_back(stack, tmp_path):
    stack.apply(f"""
        resource "terraform_data" "stubborn" {{
          provisioner "local-exec" {{
            when    = destroy
            command = "exit 1"
          }}
        }}
        {note("${terraform_data.stubborn.id}")}
    """)
    assert "Rollback" not in stack.berm.destroy(status=1).stdout
    assert not (tmp_path / "note.txt").exists()


def test_dependents_follow_values_that_are_generated_anew(stack):
    def design(name):
        return f"""
            resource "random_id" "key" {{
              byte_length = 16
              keepers     = {{ name = "{name}" }}
            }}
            resource "terraform_data" "user" {{ input = random_id.key.hex }}
        """

    stack.berm.write({"berm.toml": "[types.random_id]\nstate_only = false\nfresh = true\n"})
    stack.apply(design("first"))
    before = stack.objects()["random_id.key"]["hex"]
    assert stack.fail(design("second")) == {"random_id.key": "restored", "terraform_data.user": "restored"}
    after = stack.objects()
    assert after["terraform_data.user"]["input"]["value"] == after["random_id.key"]["hex"] != before


def test_an_earlier_apply_goes_back_without_what_later_ones_built_on(stack):
    first = note("first") + 'resource "random_password" "db" { length = 20 }\noutput "old" { value = 1 }\n'
    stack.apply(first)
    (run,) = stack.berm.json("history", "-json")["history"]
    later = 'resource "terraform_data" "db" { input = sha256(random_password.db.result) }\noutput "new" { value = 2 }'
    stack.apply(first + later)
    assert stack.roll_back(run["id"]) == {"local_file.note": "removed", "random_password.db": "kept"}
    assert stack.berm.outputs() == {"new": 2}


def test_a_long_chain_keeps_its_dependencies_through_the_history(stack):
    def chain(version):
        links = (f"terraform_data.r{n - 1}.id" if n else version for n in range(12))
        return "".join(
            f'resource "terraform_data" "r{n}" {{ triggers_replace = {to} }}\n' for n, to in enumerate(links)
        )

    stack.apply(chain(1))
    before = stack.berm.state()["resources"]
    stack.apply(chain(2))
    assert set(stack.roll_back().values()) == {"restored"}
    assert stack.berm.state()["resources"] == before


def test_the_history_of_another_state_is_not_rolled_back(stack, tmp_path):
    stack.apply(note("first"))
    stack.berm.destroy()
    other = stack.berm.state() | {"lineage": "another"}
    stack.berm("state", "push", "-force", "-", input=json.dumps(other))
    assert stack.roll_back(status=1) == {}
    assert "has since been deleted or replaced" in stack.output
    assert not (tmp_path / "note.txt").exists()


def test_an_undo_never_replaces_an_object_that_it_was_to_update(stack, tmp_path):
    stack.apply(note("first"))
    stack.apply(note("second"))
    run = stack.berm.json("history", "-json")["history"][0]
    stack.apply(note("third"))
    assert stack.roll_back(run["id"], status=1) == {"local_file.note": "left"}
    assert "Undo would replace the object" in stack.output
    assert (tmp_path / "note.txt").read_text() == "third"


def test_undoing_a_rename_that_took_over_its_object_never_loses_it(stack, tmp_path):
    def named(name):
        return f"""
            resource "local_file" "{name}" {{
              filename = "note.txt"
              content  = "only"
              lifecycle {{ create_before_destroy = true }}
            }}
            resource "terraform_data" "user" {{ input = local_file.{name}.id }}
        """

    stack.apply(named("old"))
    stack.apply(named("new"))
    assert "Old object not deleted" in stack.output
    assert stack.roll_back(status=1)["local_file.new"] == "kept"
    assert (tmp_path / "note.txt").read_text() == "only"
    stack.apply(named("old"))
    stack.assert_is(named("old"))
