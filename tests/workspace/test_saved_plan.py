"""What a saved plan must not hold or overwrite, and how large it can be."""

from berm.workspace.named_files import MAX_BYTES

MAIN = 'variable "token" { ephemeral = true }\nresource "terraform_data" "a" {}\n'


def test_a_warning_does_not_bring_a_variables_file_along(berm):
    berm.write({"main.tf": MAIN, "terraform.tfvars": 'token = "hunter2"\nundeclared = 1\n'})
    assert "undeclared" in str(berm.plan("-out=plan"))
    assert b"hunter2" not in (berm.directory / "plan").read_bytes()


def test_it_is_not_saved_over_the_configuration(berm):
    berm.write(MAIN)
    assert "is a configuration file" in berm.plan("-out=./main.tf", "-var=token=x", status=1).stderr


def test_an_oversized_file_is_refused(berm):
    with open(berm.directory / "plan", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    assert "over 1 GiB" in berm("show", "plan", status=1).stderr
