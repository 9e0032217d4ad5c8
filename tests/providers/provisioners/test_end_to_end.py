"""One configuration with all three provisioners gives the same files and output under Berm and OpenTofu."""

import json

import pytest

CONFIGURATION = """
variable "login" { type = any }
variable "folder" { type = string }

resource "terraform_data" "machine" {
  input = "made"

  connection {
    host        = var.login.host
    port        = var.login.port
    user        = "overridden"
    private_key = var.login.private_key
    timeout     = "30s"
  }
  provisioner "file" {
    connection {
      host = var.login.host
      user = var.login.user
    }
    source      = "tree"
    destination = var.folder
  }
  provisioner "remote-exec" {
    connection {
      host = var.login.host
      user = var.login.user
    }
    inline = ["cd ${var.folder}", "cat tree/a", "ls -l tree/a | cut -c1-10", "echo ${self.output} > note"]
  }
  provisioner "local-exec" {
    command    = "exit 1"
    on_failure = continue
  }
}

resource "terraform_data" "last_words" {
  input = "made"

  provisioner "local-exec" {
    when        = destroy
    command     = "echo $WHAT > gone"
    environment = { WHAT = self.output }
  }
}
"""


@pytest.mark.parametrize("program", ["tofu", "berm"])
def test_all_three(request, sshd, remote, tmp_path, program):
    run = request.getfixturevalue(program)
    variables = json.dumps({"login": sshd.login, "folder": str(remote)})
    run.write({"main.tf": CONFIGURATION, "tree/a": "copied\n", "terraform.tfvars.json": variables})
    run.init()
    output = run.apply().stdout
    for line in ("Connected!", "copied", "-rw-r--r--"):
        assert f"terraform_data.machine (remote-exec): {line}\n" in output
    assert 'terraform_data.machine (local-exec): Executing: ["/bin/sh" "-c" "exit 1"]\n' in output
    assert (remote / "note").read_text() == "made\n"
    run.destroy()
    assert (tmp_path / "gone").read_text() == "made\n"
