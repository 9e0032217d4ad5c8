"""Scratch copies, and the registry that serves their modules."""

from tools.configurations import copy_configuration
from tools.corpus import git
from tools.module_registry import run_module_registry


def test_a_copy_holds_what_is_reached_and_no_state(tofu):
    tofu.write(
        {
            "repo/live/app/main.tf": 'module "a" { source = "../../modules/a" }',
            "repo/live/app/terraform.tfstate": "{}",
            "repo/live/other/main.tf": "",
            "repo/modules/a/main.tf": 'locals { a = file("${path.module}/../../policy.json") }',
            "repo/policy.json": "{}",
        }
    )
    target = tofu.directory / "copy"
    assert copy_configuration(tofu.directory / "repo/live/app", target) == target / "repo/live/app"
    files = {str(path.relative_to(target / "repo")) for path in target.rglob("*") if path.is_file()}
    assert files == {"live/app/main.tf", "modules/a/main.tf", "policy.json"}


def test_a_copy_never_uses_the_original_backend(tofu):
    real_state = tofu.directory / "real.tfstate"
    backend = f'terraform {{\n  backend "local" {{\n    path = "{real_state}"\n  }}\n}}\n'
    tofu.write({"live/main.tf": backend + 'output "a" { value = 1 }\n'})
    copy = tofu.at(copy_configuration(tofu.directory / "live", tofu.directory / "copy"))
    copy.init()
    copy.apply()
    assert copy.state()["outputs"]["a"]["value"] == 1
    assert not real_state.exists()


def test_the_registry_serves_git_tags(lab, tofu):
    module = tofu.at("checkouts/terraform-null-label")
    for tag in ("v1.0.0", "1.1.0", "v2.0.0"):
        module.write(f'output "tag" {{ value = "{tag}" }}\n')
        git(module.directory, "init")
        git(module.directory, "add", "main.tf")
        git(module.directory, "-c", "user.name=Lab", "-c", "user.email=lab@example.com", "commit", "-m", tag)
        git(module.directory, "tag", tag)
    tofu.write('module "a" {\n  source = "acme/label/null"\n  version = "~> 1.0"\n}\noutput "a" { value = module.a }\n')
    with run_module_registry(tofu.directory / "checkouts") as url:
        tofu.init(env={"TF_CLI_CONFIG_FILE": str(lab.cli_config(url))})
    tofu.apply()
    assert tofu.outputs() == {"a": {"tag": "1.1.0"}}
