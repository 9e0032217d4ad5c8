"""ci.md: each job runs in a new directory, which has only the committed files and the saved plan."""

import json
import shutil

import pytest

CONFIGURATION = """\
terraform {
  backend "s3" {
    bucket         = "states"
    key            = "app"
    use_lockfile   = true
    use_path_style = true
  }
}

resource "random_password" "admin" {
  length = 20
}

resource "terraform_data" "database" {
  triggers_replace = file("size")
}

output "password" {
  value     = random_password.admin.result
  sensitive = true
}
"""


@pytest.mark.page("docs/ci.md")
def test_a_pipeline(reader, moto, tmp_path):
    committed, berm = reader.berm.at("repository"), reader.berm
    moto.client("s3").create_bucket(Bucket="states")
    committed.write({"main.tf": CONFIGURATION, "size": "1", "berm.toml": "[types.terraform_data]\npet = true\n"})
    committed.init()

    def job(name, after=None):
        berm.directory = shutil.copytree(
            committed.directory, tmp_path / name, ignore=shutil.ignore_patterns(".terraform")
        )
        if after:
            shutil.copy(after / "saved.plan", berm.directory)
        return berm.directory

    job("without a key")
    assert "BERM_PASSPHRASE" in reader.shell("berm init && berm apply -input=false -auto-approve", 1)
    berm.env["BERM_PASSPHRASE"] = "sixteen characters or more"
    planned = job("plan")
    reader.run("comment.md")
    applied = job("apply", planned)
    reader.run("apply.jsonl")
    assert "change_summary" in [json.loads(line)["type"] for line in (applied / "apply.jsonl").read_text().splitlines()]
    password = json.loads((applied / "outputs.json").read_text())["password"]["value"]
    assert "stale" in reader.shell("berm apply saved.plan", 1)
    assert "by hand" not in reader.run("berm drift")[0]

    committed.write({"size": "2"})
    planned = job("plan again")
    reader.run("comment.md")
    for name in ("comment.md", "plan.html", "saved.plan"):
        assert password not in (planned / name).read_text()
    job("apply again", planned)
    assert "-allow-data-loss" in reader.shell("berm init && berm apply saved.plan", 1)
    assert "1 added, 0 changed, 1 destroyed" in reader.run("-allow-data-loss")[0]
