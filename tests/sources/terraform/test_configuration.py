import shutil

import pytest

from berm.diagnostics import BermError
from berm.sources.terraform import early_evaluator, load_module
from berm.values.core import SENSITIVE, Marked

RESOURCE = 'resource "a_b" "r" {}\n'
TREE = {
    "main.tf": 'module "x" { source = "./m" }\nmodule "y" { source = "./m/" }',
    "m/main.tf": 'module "z" { source = "../leaf" }',
    "leaf/main.tf": RESOURCE,
}


def test_levels_are_located_together_and_directories_read_once(load):
    levels = []

    def locate(requests):
        levels.append([each.path for each in requests])
        return [f"{each.caller_directory}/{each.source}" for each in requests]

    configuration = load(TREE, locate=locate)
    assert levels == [[("x",), ("y",)], [("x", "z"), ("y", "z")]]
    assert configuration.find(("x", "z")).module is configuration.find(("y", "z")).module
    assert [each.module.directory for each in configuration.walk()] == [".", "m", "leaf", "m", "leaf"]


def test_saved_files_need_no_disk(load, tmp_path):
    files = load(TREE).files
    shutil.rmtree(tmp_path)
    again = load({}, files=files)
    assert again.files == files
    assert list(again.find(("y", "z")).bindings) == ["a_b.r"]


def test_root_module_is_reused_with_its_files_and_warnings(load, write, tmp_path):
    write({"main.tf": 'provider "a" { version = "1.0" }'})
    module = load_module(".", root=tmp_path, default_registry="r.test")
    configuration = load({"main.tf": "}"}, root_module=module)
    assert (configuration.module, list(configuration.files), len(configuration.warnings)) == (module, ["main.tf"], 1)
    assert module.requirements["a"].constraints == ("1.0",)


def test_sources_are_evaluated_through_calls(load):
    files = {
        "main.tf": """
            variable "flavour" {}
            variable "unrelated" {}
            locals { name = lower("${var.flavour}-${terraform.workspace}") }
            module "m" {
              source = "./m"
              name   = local.name
              late   = a_b.r.id
              suffix = null
            }""",
        "m/main.tf": """
            variable "name" {}
            variable "late" {}
            variable "suffix" {
              nullable = false
              default  = "v1"
            }
            module "n" { source = "../${path.module}/${var.name}-${var.suffix}" }""",
        "m/blue-default-v1/main.tf": "",
    }
    asked = []
    configuration = load(files, variables=lambda: asked.append(1) or {"flavour": "BLUE"})
    assert configuration.find(("m", "n")).module.directory == "m/blue-default-v1"
    assert asked == [1]


def test_a_long_chain_of_locals(load):
    chain = "".join(f"l{index} = local.l{index + 1}\n" for index in range(100))
    text = f'locals {{\n{chain}l100 = "./m"\n}}\nmodule "m" {{ source = local.l0 }}'
    assert load({"main.tf": text, "m/main.tf": ""}).children["m"].source == "./m"


def test_early_evaluator_keeps_marks(load, tmp_path):
    text = 'variable "key" {\n type = string\n sensitive = true\n}\nlocals { key = "k-${var.key}" }'
    module = load({"main.tf": text}).module
    evaluate = early_evaluator(module, root=tmp_path, variables=lambda: {"key": 1}, workspace="default")
    assert evaluate(module.locals["key"].expression) == Marked("k-1", SENSITIVE)


@pytest.mark.parametrize(("names", "message"), [("a", "nested too deeply"), ("ab", "Too many modules")])
def test_endless_trees_are_refused(names, message, load, monkeypatch):
    monkeypatch.setattr("berm.sources.terraform.configuration.MAX_MODULES", 200)
    calls = "".join(f'module "{name}" {{ source = local.here }}\n' for name in names)
    with pytest.raises(BermError, match=message):
        load({"main.tf": calls + 'locals { here = "./" }'})


def test_bindings(load):
    calls = {
        "inheriting": ("plain", "{}"),
        "passed": ("outer", "{ a = a.x }"),
        "proxy": ("empty", "{ a = a.x }"),
        "own": ("empty", "{}"),
        "renamed": ("renamed", "{ other = a.x }"),
        "keyed": ("outer", '{ a = a.each["k"] }'),
    }
    root = "".join(
        f'module "{name}" {{\n source = "./{source}"\n providers = {providers}\n}}\n'
        for name, (source, providers) in calls.items()
    )
    root += """
    provider "a" { alias = "x" }
    provider "a" {
      alias    = "each"
      for_each = {}
    }
    resource "a_b" "r" { provider = a.each[each.key] }
    import {
      to       = a_b.new
      id       = "x"
      provider = a.x
    }
    """
    requirement = 'terraform {\n required_providers { other = { source = "hashicorp/a" } }\n}\n'
    configuration = load(
        {
            "main.tf": root,
            "plain/main.tf": RESOURCE,
            "outer/main.tf": 'module "inner" { source = "../plain" }',
            "empty/main.tf": RESOURCE + 'provider "a" {}',
            "renamed/main.tf": requirement + 'resource "a_b" "r" { provider = other }',
        }
    )
    found = {
        ".".join([*each.path, name]): (
            str(binding.address).replace('provider["r.test/hashicorp/a"]', "A"),
            binding.key and binding.key.span.text,
            binding.key_module,
        )
        for each in configuration.walk()
        for name, binding in each.bindings.items()
    }
    assert found == {
        "a_b.r": ("A.each", "each.key", None),
        "a_b.new": ("A.x", None, None),
        "inheriting.a_b.r": ("A", None, None),
        "passed.inner.a_b.r": ("A.x", None, None),
        "proxy.a_b.r": ("A.x", None, None),
        "own.a_b.r": ("module.own.A", None, None),
        "renamed.a_b.r": ("A.x", None, None),
        "keyed.inner.a_b.r": ("A.each", '"k"', ("keyed",)),
    }
