"""Plan, apply and destroy as a user or a script runs them."""

import json
import os
import pty
import signal
import time

RANDOM = """
variable "bytes" { default = 2 }
resource "random_id" "a" {
  count       = 2
  byte_length = var.bytes
}
output "hex" { value = random_id.a[0].hex }
"""
DATA = 'resource "terraform_data" "a" { input = "one" }\noutput "o" { value = terraform_data.a.output }\n'
SLOW = """
resource "terraform_data" "slow" {
  provisioner "local-exec" { command = "touch started; while [ ! -e finish ]; do sleep 0.05; done" }
}
resource "terraform_data" "after" { depends_on = [terraform_data.slow] }
"""


def read_until(stream, text):
    seen = ""
    while text not in seen:
        character = stream.read(1)
        assert character, seen
        seen += character


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_whole_life_shared_with_tofu(berm, tofu):
    berm.write(RANDOM)
    berm.init()
    assert "Success!" in berm("validate").stdout
    assert "Plan: 2 to add, 0 to change, 0 to destroy." in berm.plan("-detailed-exitcode", status=2).stdout
    assert not (berm.directory / "terraform.tfstate").exists()
    assert "Apply complete! Resources: 2 added, 0 changed, 0 destroyed." in berm.apply().stdout
    assert "No changes." in berm.plan("-detailed-exitcode").stdout
    tofu.plan("-detailed-exitcode")
    for words in ("state list", "output", "output hex", "output -raw hex"):
        assert berm(*words.split()).stdout == tofu(*words.split()).stdout
    assert berm.json("show", "-json")["values"] == tofu.json("show", "-json")["values"]
    assert berm.outputs()["hex"] in berm("state", "show", "random_id.a[0]").stdout
    assert "1 to add, 0 to change, 1 to destroy" in berm.plan("-replace", "random_id.a[1]").stdout
    assert "Destroy complete! Resources: 2 destroyed." in berm.destroy().stdout
    assert berm.state()["resources"] == []


def test_a_state_from_the_other_registry_is_followed(berm, terraform):
    berm.write(RANDOM)
    terraform.init()
    terraform.apply()
    berm.plan("-detailed-exitcode")
    (berm.directory / ".terraform.lock.hcl").unlink()
    berm.init()
    assert "registry.terraform.io/hashicorp/random" in (berm.directory / ".terraform.lock.hcl").read_text()
    path = berm.directory / "terraform.tfstate"
    path.write_text(path.read_text().replace("registry.terraform.io", "registry.opentofu.org"))
    assert "0 added, 0 changed, 0 destroyed" in berm.apply().stdout
    terraform.plan("-detailed-exitcode")


def test_approval(berm):
    berm.write(DATA)
    assert "Apply cancelled." in berm("apply", input="y\n", status=1).stdout
    assert "-auto-approve" in berm("apply", status=1).stderr
    assert "-auto-approve" in berm("apply", input="yes\n", env={"TF_INPUT": "0"}, status=1).stderr
    assert not (berm.directory / "terraform.tfstate").exists()
    assert 'o = "one"' in berm("apply", input="yes\n").stdout
    assert "Enter a value" not in berm("apply").stdout
    assert "Destroy cancelled." in berm("destroy", input="no\n", status=1).stdout


def test_variables_are_asked_for(berm):
    berm.write('variable "names" {\n type = list(string)\n description = "Who."\n}\noutput "o" { value = var.names }')
    assert "var.names\n  Who." in berm("apply", input='["a"]\nyes\n').stdout
    assert berm.outputs() == {"o": ["a"]}


def test_json_stream(berm):
    berm.write(DATA)
    messages = [json.loads(line) for line in berm.apply("-json").stdout.splitlines()]
    kinds = [message["type"] for message in messages]
    assert kinds[:3] == ["version", "planned_change", "change_summary"]
    assert kinds[-4:] == ["apply_start", "apply_complete", "change_summary", "outputs"]
    berm.write("resource {")
    failed = berm.plan("-json", status=1)
    assert json.loads(failed.stdout.splitlines()[-1])["@level"] == "error"
    assert failed.stderr == ""
    assert json.loads(berm("validate", "-json", status=1).stdout)["valid"] is False


def test_targets_from_a_file(berm):
    berm.write(
        {"main.tf": DATA + 'resource "terraform_data" "b" {}', "some": "# why\r\nterraform_data.b\r\n", "none": ""}
    )
    assert "No targets" in berm.apply("-target-file=none", status=1).stderr
    berm.apply("-exclude-file=some")
    assert berm("state", "list").stdout == "terraform_data.a\n"
    berm.destroy("-target-file=some")
    assert berm("state", "list").stdout == "terraform_data.a\n"


def test_deferred_changes_take_another_round(berm):
    berm.write("""
        resource "terraform_data" "first" { input = ["x", "y"] }
        resource "terraform_data" "second" { for_each = toset(terraform_data.first.output) }
    """)
    result = berm("apply", input="yes\nyes\n")
    assert result.stdout.count("Enter a value") == 2
    assert "Resources: 3 added" in result.stdout


def test_rounds_that_never_settle_stop(berm):
    berm.write("""
        resource "terraform_data" "first" { input = uuid() }
        resource "terraform_data" "second" { for_each = toset([terraform_data.first.output]) }
    """)
    assert "Deferred change cannot be planned" in berm.apply(status=1).stderr


def test_data_loss_needs_a_person_or_a_flag(berm):
    berm.write({"main.tf": DATA, "berm.toml": "[types.terraform_data]\npet = true\n"})
    berm.apply()
    replace = "-replace=terraform_data.a"
    before = berm.state()
    assert "-allow-data-loss" in berm.apply(replace, status=1).stderr
    berm.plan(replace, "-out=plan")
    assert "-allow-data-loss" in berm("apply", "plan", status=1).stderr
    assert berm.state() == before
    berm("apply", "-allow-data-loss", "plan")
    berm("apply", replace, input="yes\n")
    berm.destroy()


def test_state_files_of_choice(berm):
    berm.write(DATA)
    berm.apply("-state=a.json")
    original = (berm.directory / "a.json").read_bytes()
    berm.apply("-state=a.json", "-state-out=same.json")
    berm.write(DATA.replace("one", "two"))
    berm.apply("-state=a.json", "-state-out=b.json", "-backup=before.json")
    assert berm("output", "-state=b.json", "-raw", "o").stdout == "two"
    for name in ("a.json", "same.json", "before.json"):
        assert (berm.directory / name).read_bytes() == original
    assert not (berm.directory / "terraform.tfstate").exists()


def test_import_and_generated_configuration(berm):
    berm.write('resource "terraform_data" "a" {}')
    berm("import", "terraform_data.a", "known")
    assert berm("state", "list", "-id=known").stdout == "terraform_data.a\n"
    berm.write({"import.tf": 'import {\n to = terraform_data.b\n id = "other"\n}'})
    berm.plan("-generate-config-out=new.tf")
    assert "already exists" in berm.plan("-generate-config-out=new.tf", status=1).stderr
    assert "1 imported" in berm.apply().stdout


def test_remote_state(berm):
    reader = 'data "terraform_remote_state" "a" {\n backend = "local"\n config = { path = "a/terraform.tfstate" }\n}\n'
    berm.write(
        {"a/main.tf": DATA, "main.tf": reader + 'output "o" { value = data.terraform_remote_state.a.outputs.o }'}
    )
    assert "Unable to find remote state" in berm.plan(status=1).stderr
    berm.at("a").apply()
    berm.apply()
    berm("refresh")
    assert berm.outputs() == {"o": "one"}


def test_ctrl_c_at_the_prompt_is_quiet(berm):
    berm.write(DATA)
    reading, writing = os.pipe()
    with berm.start("apply", stdin=reading) as process:
        read_until(process.stdout, "Enter a value")
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().strip() == "Interrupted."
    os.close(reading), os.close(writing)
    assert process.returncode == 1
    assert os.listdir(berm.directory) == ["main.tf"]


def test_sigterm_lets_running_steps_finish(berm):
    berm.write(SLOW)
    with berm.start("apply", "-auto-approve") as process:
        try:
            wait_for(berm.directory / "started")
            process.send_signal(signal.SIGTERM)
            read_until(process.stderr, "Interrupt received")
        finally:
            (berm.directory / "finish").touch()
        process.communicate(timeout=60)
    assert process.returncode == 1
    assert berm("state", "list").stdout == "terraform_data.slow\n"


def test_a_closed_terminal_lets_running_steps_finish(berm):
    berm.write(SLOW)
    outer, inner = pty.openpty()
    with berm.start("apply", "-auto-approve", stdout=inner, stderr=inner, env={"TERM": "xterm"}) as process:
        try:
            wait_for(berm.directory / "started")
            os.close(outer), os.close(inner)
            process.send_signal(signal.SIGHUP)
        finally:
            (berm.directory / "finish").touch()
        assert process.wait(timeout=60) == 1
    assert berm("state", "list").stdout == "terraform_data.slow\n"
    assert "interrupted" in berm("history").stdout


def test_a_terminal_gets_colour_unless_told_not_to(berm):
    def on_terminal(**env):
        outer, inner = pty.openpty()
        with berm.start("apply", "-auto-approve", stdout=inner, env={"TERM": "xterm", **env}) as process:
            assert process.stderr.read() == ""
        shown = os.read(outer, 1 << 16).decode()
        os.close(outer), os.close(inner)
        return shown

    berm.write(DATA)
    assert "\x1b[1;32m" in on_terminal()
    assert "\x1b[1" not in on_terminal(NO_COLOR="1")


def test_terragrunt_runs_a_stack_with_a_dependency(berm, lab):
    terragrunt = type(berm)(lab.program("terragrunt"), berm.directory, berm.env)
    terragrunt.env |= {"TG_TF_PATH": str(berm.program), "TG_NON_INTERACTIVE": "true", "TG_NO_COLOR": "true"}
    terragrunt.write(
        {
            "base/main.tf": RANDOM,
            "base/terragrunt.hcl": "inputs = { bytes = 3 }\n",
            "app/main.tf": 'variable "hex" {}\noutput "name" { value = "app-${var.hex}" }',
            "app/terragrunt.hcl": """
                dependency "base" {
                  config_path  = "../base"
                  mock_outputs = { hex = "mocked" }
                }
                inputs = { hex = dependency.base.outputs.hex }
            """,
        }
    )
    assert "app-mocked" in terragrunt("run", "--all", "plan").stdout
    terragrunt("run", "--all", "apply")
    base, app = (terragrunt.at(unit).outputs() for unit in ("base", "app"))
    assert len(base["hex"]) == 6
    assert app == {"name": f"app-{base['hex']}"}


def test_after_a_kill_the_next_command_takes_up_the_journal(berm):
    berm.write(SLOW + 'resource "terraform_data" "quick" {}')
    with berm.start("apply", "-auto-approve") as process:
        try:
            read_until(process.stdout, "terraform_data.quick: Creation complete")
            wait_for(berm.directory / "started")
            process.kill()
        finally:
            (berm.directory / "finish").touch()
    berm.apply()
    assert len(berm("state", "list").stdout.split()) == 3


def test_excluding_a_module_instance_whose_inner_count_needs_its_data(berm):
    outer = """
    data "terraform_remote_state" "s" {
      backend = "local"
      config  = { path = "other.tfstate" }
    }
    module "inner" {
      source = "./inner"
      count  = length(data.terraform_remote_state.s.outputs) + 1
    }
    resource "terraform_data" "kept" {}
    """
    berm.write(
        {
            "main.tf": 'module "m" {\n source = "./m"\n count = 2\n}',
            "m/main.tf": outer,
            "m/inner/main.tf": 'resource "terraform_data" "a" {}',
            "other.tfstate": '{"version": 4, "serial": 1, "lineage": "other"}',
        }
    )
    berm.init()
    berm.apply("-exclude=module.m[0]")
    assert berm("state", "list").stdout.split() == [
        "module.m[1].data.terraform_remote_state.s",
        "module.m[1].terraform_data.kept",
    ]


def test_a_null_among_stored_blocks_is_shown_as_absent(berm):
    berm.write("""
        resource "archive_file" "bundle" {
          type        = "zip"
          output_path = "bundle.zip"
          source {
            filename = "a.txt"
            content  = "a"
          }
        }
    """)
    berm.init()
    berm.apply()
    state = berm.state()
    state["resources"][0]["instances"][0]["attributes"]["source"] = [None]
    berm.write({"terraform.tfstate": json.dumps(state)})
    assert "source {" not in berm("show", "-no-color").stdout
    assert "+ source {" in berm.plan("-refresh=false").stdout
