"""Plans beside a Terraform configuration: tasks that use the engine, and parameters that trigger a plan."""

import json

from tests.runbook.writing import command, log_of, logged, plan, plans_file, task

MAIN = """
variable "engine" { default = "15" }
variable "zone" { default = "a" }
variable "note" { default = "" }
resource "terraform_data" "db" { input = var.engine }
resource "terraform_data" "app" { input = "uses ${terraform_data.db.output}${var.note}" }
resource "terraform_data" "other" { input = var.engine }
output "db" { value = terraform_data.db.output }
"""
SEEN = {"DB": "{{ .Outputs.db }}"}
UPGRADE = plans_file(
    [
        command("snapshot", 'echo "snapshot-$DB" >> log', env=SEEN),
        task("db", "Apply", "terraform_data.db"),
        command("verify", 'echo "verify-$DB" >> log; [ ! -e broken ]', env=SEEN),
        task("app", "Apply", "terraform_data.app"),
    ],
    [{"name": "engine", "type": "integer", "trigger": "upgrade"}, {"name": "zone", "immutable": True}],
    upgrade=plan("snapshot", "db", "verify", "app"),
)


def inputs(berm):
    return {each["name"]: each["instances"][0]["attributes"]["input"]["value"] for each in berm.state()["resources"]}


def test_a_changed_parameter_runs_its_plan_and_then_applies_the_rest(berm):
    berm.write({"main.tf": MAIN, **UPGRADE, "broken": ""})
    berm.apply()
    assert "must be a whole number" in berm.plan("-var=engine=new", status=1).stderr
    assert "Immutable parameter" in berm.plan("-var=zone=b", status=1).stderr
    assert "runs as a whole" in berm.plan("-var=engine=16", "-target=terraform_data.db", status=1).stderr
    assert '"upgrade" because engine changed' in berm.apply("-var=engine=16", status=1).stdout
    assert inputs(berm) == {"db": "16", "app": "uses 15", "other": "15"}
    (berm.directory / "broken").unlink()
    assert berm.plan_json("-var=engine=16")["day2_plan"]["children"][0]["children"][0]["done"]
    berm("apply", "saved.plan")
    assert inputs(berm) == {"db": "16", "app": "uses 16", "other": "16"}
    assert log_of(berm) == ["snapshot-15", "verify-16", "verify-16"]
    berm.plan("-var=engine=16", "-detailed-exitcode")
    berm.destroy()
    berm.apply("-var=zone=b")
    assert len(log_of(berm)) == 3


def test_a_state_from_before_the_plans_file_is_warned_of(berm):
    berm.write(MAIN)
    berm.apply()
    berm.write(UPGRADE)
    assert "No earlier value of engine, zone" in berm.apply().stdout
    assert "Berm will run" in berm.plan("-var=engine=16").stdout


def test_results_reach_variables_and_deletions_respect_pets(berm):
    tasks = [
        command("find", "echo ' and ${more}'", pipe="found"),
        task("app", "Apply", "terraform_data.app", variables={"note": "{{ .Pipes.found }}"}),
        task("other", "Toggle", "terraform_data.other", parameter="keep"),
        task("typo", "Apply", "terraform_data.ap"),
        logged("first"),
    ]
    parameters = [{"name": "keep", "type": "boolean", "default": True}]
    berm.write({"main.tf": MAIN, "berm.toml": "[types.terraform_data]\npet = true\n"})
    berm.write(plans_file(tasks, parameters, go=plan("find", "app other"), typo=plan("first", "typo")))
    assert "targeting" not in berm("run", "go", "-auto-approve").stdout
    assert inputs(berm) == {"db": "15", "app": "uses 15 and ${more}", "other": "15"}
    assert "Data loss not allowed" in berm("run", "go", "-auto-approve", "-var=keep=false", status=1).stderr
    berm("run", "go", "-auto-approve", "-var=keep=false", "-allow-data-loss")
    assert inputs(berm).keys() == {"db", "app"}
    assert "has no terraform_data.ap" in berm("run", "typo", "-auto-approve", status=1).stderr
    assert log_of(berm) == []


def test_a_step_may_not_destroy_what_the_preview_kept(berm):
    berm.write({"main.tf": 'resource "terraform_data" "db" { triggers_replace = file("version") }', "version": "1"})
    berm.write(plans_file([command("edit", "echo 2 > version"), task("all", "Apply")], go=plan("edit", "all")))
    berm.apply()
    before = berm.state()["resources"]
    assert "Unforeseen deletion" in berm("run", "go", "-auto-approve", status=1).stderr
    assert berm.state()["resources"] == before
    assert "must be replaced" in berm("run", "go", "-auto-approve").stdout


def test_progress_is_kept_with_a_remote_state(berm, postgres):
    files = plans_file([logged("one"), logged("two", "[ -e fixed ]")], go=plan("one", "two"))
    files["main.tf"] = f'terraform {{\n  backend "pg" {{ conn_str = {json.dumps(postgres.url)} }}\n}}\n'
    first, second = berm.at("first"), berm.at("second")
    for runner, more in ((first, {}), (second, {"fixed": ""})):
        runner.write(files | more)
        runner.init()
        runner("run", "go", "-auto-approve", status=0 if more else 1)
    assert (log_of(first), log_of(second)) == (["one", "two"], ["two"])


def test_a_field_of_a_secret_and_its_encoding_are_hidden_in_output(berm):
    main = 'output "db" {\n value = { password = "swordfish" }\n sensitive = true\n}'
    env = {"DB": "{{ .Outputs.db }}", "CODED": "{{ .Outputs.db | b64enc }}"}
    tell = command("tell", """echo "<$(echo "$DB" | cut -d'"' -f4)> <$CODED>" """, env=env)
    berm.write({"main.tf": main, "berm.toml": 'secrets = "plaintext"', **plans_file([tell], go=plan("tell"))})
    berm.apply()
    assert "<(sensitive value)> <(sensitive value)>" in berm("run", "go", "-auto-approve").stdout
