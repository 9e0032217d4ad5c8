import pytest

from berm.diagnostics import Diagnostics
from berm.hcl import static
from berm.hcl.bodies import just_attributes
from berm.lang.compiler import constant
from berm.model.addresses import Target
from berm.sources.terraform import provider_requirements

NATIVE = """
variable "size" {
  type    = object({ disk = optional(number, 8) })
  default = {}
}
resource "a_b" "c" {
  name       = "x"
  count      = 2
  provider   = a.west
  depends_on = [a_b.d]
  lifecycle {
    create_before_destroy = true
    ignore_changes        = [tags["Name"], rule[0].port]
    replace_triggered_by  = [a_b.d[count.index].id]
  }
  provisioner "local-exec" {
    when    = destroy
    command = "true"
  }
}
provider "a" { alias = "west" }
"""
JSON = {
    "//": "a comment",
    "variable": {"size": {"type": "object({ disk = optional(number, 8) })", "default": {}}},
    "resource": {
        "a_b": {
            "c": {
                "name": "x",
                "count": 2,
                "provider": "a.west",
                "depends_on": ["a_b.d"],
                "lifecycle": {
                    "create_before_destroy": True,
                    "ignore_changes": ["tags.Name", "rule[0].port"],
                    "replace_triggered_by": ["a_b.d[count.index].id"],
                },
                "provisioner": [{"local-exec": {"when": "destroy", "command": "true"}}],
            }
        }
    },
    "provider": {"a": [{"alias": "west"}]},
}
QUOTED = (
    NATIVE.replace("a.west", '"a.west"')
    .replace("[a_b.d]", '["a_b.d"]')
    .replace("rule[0].port", '"rule[0].port"')
    .replace("= destroy", '= "destroy"')
)


def values(body):
    problems = Diagnostics()
    found = {name: constant(attribute.expression) for name, attribute in just_attributes(body, problems).items()}
    assert not problems
    return found


@pytest.mark.parametrize(
    ("files", "warnings"),
    [
        ({"main.tf": NATIVE}, 0),
        ({"main.tofu": "\ufeff" + NATIVE.replace("\n", "\r\n")}, 0),
        ({"main.tf.json": JSON}, 0),
        ({"main.tf": QUOTED}, 4),
    ],
)
def test_every_spelling_gives_the_same_declarations(files, warnings, load):
    configuration = load(files)
    resource = configuration.module.resources["a_b.c"]
    assert configuration.module.variables["size"].default == {"disk": 8}
    assert values(resource.body) == {"name": "x"}
    assert (resource.repetition.kind, constant(resource.repetition.expression)) == ("count", 2)
    assert (resource.provider.name, resource.provider.alias) == ("a", "west")
    assert [each.span.text for each in resource.depends_on] == ["a_b.d"]
    assert [each.span.text for each in resource.replace_triggered_by] == ["a_b.d[count.index].id"]
    assert resource.ignore_changes == (("tags", "Name"), ("rule", 0, "port"))
    assert resource.create_before_destroy is True
    assert [(each.when, values(each.body)) for each in resource.provisioners] == [("destroy", {"command": "true"})]
    assert len(configuration.warnings) == warnings


def test_which_files_count(load):
    ignored = ["a.tf", "b.tf.json", ".hidden.tf", "c.tf~", "#c.tf#", "c.tfvars", "folder.tf/main.tf"]
    read = {"a.tofu": "", "a.tf.json": {}, "b.tofu.json": {}, "b.tf": ""}
    assert load(dict.fromkeys(ignored, "}") | read).files.keys() == read.keys()


def test_escaping_block(load):
    text = 'resource "a_b" "c" {\n count = 1\n name = "x"\n _ {\n count = 5\n }\n}'
    resource = load({"main.tf": text}).module.resources["a_b.c"]
    assert values(resource.body) == {"name": "x", "count": 5}
    assert constant(resource.repetition.expression) == 1


def test_overrides(load):
    base = """
    locals { a = 1 }
    terraform {
      required_version = "< 1"
      required_providers {
        a = { source = "acme/a", version = "1.0" }
        b = "2.0"
      }
      backend "s3" {}
      encryption {
        key_provider "pbkdf2" "x" { iterations = 1 }
        key_provider "pbkdf2" "y" { iterations = 2 }
      }
    }
    output "o" { value = 1 }
    """
    first = """
    locals { a = 2 }
    variable "size" { type = map(string) }
    output "o" { sensitive = true }
    resource "a_b" "c" {
      name = "first"
      zone = "z"
      lifecycle {
        prevent_destroy = true
        ignore_changes  = []
      }
      provisioner "file" {}
    }
    terraform {
      required_version = "~> 1.11.0"
      required_providers { a = { source = "acme/a" } }
      backend "local" {}
      encryption {
        key_provider "pbkdf2" "y" { key_length = 3 }
      }
    }
    """
    last = {"resource": {"a_b": {"c": {"name": "last"}}}}
    configuration = load({"main.tf": NATIVE + base, "a_override.tf": first, "override.tf.json": last})
    module, resource = configuration.module, configuration.module.resources["a_b.c"]
    assert values(resource.body) == {"name": "last", "zone": "z"}
    assert (resource.create_before_destroy, constant(resource.prevent_destroy)) == (True, True)
    assert len(resource.ignore_changes) == 2
    assert [each.type for each in resource.provisioners] == ["file"]
    assert constant(module.locals["a"].expression) == 2
    assert str(module.variables["size"].constraint.type) == "map(string)"
    assert module.outputs["o"].sensitive
    assert module.backend.type == "local"
    keys = module.encryption.content({"key_provider": 2}).blocks
    assert [values(each.body) for each in keys] == [{"iterations": 1}, {"iterations": 2, "key_length": 3}]
    required = {str(source): texts for source, texts in provider_requirements(configuration).items()}
    assert required == {"r.test/acme/a": [], "r.test/hashicorp/b": ["2.0"]}


def test_checks_actions_and_refactoring(load):
    text = """
    check "up" {
      data "http" "site" {}
      assert {
        condition     = data.http.site.ok
        error_message = "down"
      }
    }
    action "a_notify" "team" {
      config { text = "hello" }
    }
    resource "terraform_data" "x" {
      lifecycle {
        enabled        = true
        ignore_changes = all
        action_trigger {
          events  = [after_create, before_update]
          actions = [action.a_notify.team]
        }
      }
    }
    import {
      for_each = {}
      to       = module.m[each.key].a_b.c[0]
      identity = {}
    }
    moved {
      from = a_b.c
      to   = a_b.c["k"]
    }
    removed {
      from = module.old
      lifecycle { destroy = true }
    }
    removed { from = a_b.old }
    """
    configuration = load({"main.tf": text})
    module, resource = configuration.module, configuration.module.resources["terraform_data.x"]
    assert module.resources["data.http.site"].check == "up"
    assert len(module.checks["up"].assertions) == 1
    assert values(module.resources["action.a_notify.team"].body) == {"text": "hello"}
    assert (resource.repetition.kind, resource.ignore_all_changes) == ("enabled", True)
    assert resource.action_triggers[0].events == ("after_create", "before_update")
    assert static.traversal(resource.action_triggers[0].actions[0]) == ("action", "a_notify", "team")
    assert module.imports[0].resource == Target((("m", None),), "managed", "a_b", "c")
    assert str(module.moves[0].destination) == 'a_b.c["k"]'
    assert [(str(each.target), each.destroy) for each in module.removals] == [("module.old", True), ("a_b.old", False)]
    assert [each.summary for each in configuration.warnings] == ["Missing lifecycle from the removed block"]
    assert str(module.requirements["terraform"].source) == "terraform.io/builtin/terraform"
