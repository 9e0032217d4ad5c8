"""What is settled before any call to Azure."""

import json

import pytest

from berm.diagnostics import BermError, SourceFile
from berm.providers.arm.failures import explained
from berm.providers.arm.resource_ids import is_pet, type_of
from berm.sources.arm.documents import read_json
from berm.sources.arm.secrecy import secret_outputs

TEMPLATE = """{
  "$schema": "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#", // A comment.
  "parameters": {
    "size": {"type": "int", "maxValue": 3},
    "tier": {"type": "string", "allowedValues": ["Hot", "Cool"]},
    "key": {"type": "secureString"},
  },
  "resources": []
}"""


def test_parameters_are_checked_together(berm, azure):
    reference = {"reference": {"keyVault": {"id": "/vault"}, "secretName": "key"}}
    given = {"parameters": {"Size": {"value": 4}, "tier": {"value": "Warm"}, "key": reference}}
    berm.write({"azuredeploy.json": TEMPLATE, "azuredeploy.parameters.json": json.dumps(given)})
    failure = berm.plan("-var-file=azuredeploy.parameters.json", status=1).stderr
    assert "size must be at most 3" in failure
    assert 'tier must be one of "Hot", "Cool"' in failure
    assert "azuredeploy.json line 5" in failure
    assert azure.requests == []


def test_the_compilers_error_has_its_file_and_line(berm, bicep):
    berm.write({"main.bicep": "module m 'in/m.bicep' = { name: 'm' }\n", "in/m.bicep": "\noutput a string = nothing\n"})
    failure = berm("validate", "-no-color", status=1).stderr
    assert "BCP057" in failure
    assert "in/m.bicep line 2" in failure


def test_validate_gives_the_compilers_warnings(berm, bicep):
    berm.write({"main.bicep": "param spare string = ''\n"})
    done = berm("validate", "-no-color")
    assert "Bicep: no-unused-params" in done.stdout + done.stderr


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_json_as_azure_reads_it(newline):
    text = '{/* a */ "url": "https://a/*b*/,]", // c\n"two": "x\ny", "list": [1,\n],}'.replace("\n", newline)
    assert read_json(SourceFile("a.json", text)) == {"url": "https://a/*b*/,]", "two": "x\ny", "list": [1]}


@pytest.mark.parametrize("text", ["", '{"a": NaN}', '{"a', "[" * 300 + "]" * 300, "[" * 100_000], ids=range(5))
def test_bad_json_is_refused(text):
    with pytest.raises(BermError, match="Invalid JSON"):
        read_json(SourceFile("a.json", text))


@pytest.mark.parametrize(
    ("ending", "kind", "pet"),
    [
        ("", "Microsoft.Resources/resourceGroups", True),
        ("/providers/microsoft.sql/servers/providers", "microsoft.sql/servers", True),
        ("/providers/Microsoft.Sql/servers/a/firewallRules/b", "Microsoft.Sql/servers/firewallRules", False),
        ("/providers/Microsoft.Sql/servers/a/providers/Some.Other/locks/b", "Some.Other/locks", False),
    ],
)
def test_types_and_pets(ending, kind, pet):
    assert type_of(f"/subscriptions/s/resourceGroups/g{ending}") == kind
    assert is_pet(kind) is pet


def test_the_innermost_error_is_the_one_shown():
    taken = {"code": "StorageAccountAlreadyTaken", "target": "data", "message": "It is taken."}
    (found,) = explained({"code": "InvalidTemplateDeployment", "details": [{"details": [taken]}]}, "/subscriptions/s")
    assert (found.detail, found.path) == ("StorageAccountAlreadyTaken: It is taken.", ("parts", "data"))


def test_secret_outputs():
    module = {"properties": {"template": {"outputs": {"Key": {"value": "[listKeys('a', '1').key]"}}}}}
    values = {
        "plain": "[variables('open')]",
        "chained": "[variables('v5000')]",
        "looped": "[variables('each')]",
        "defaulted": "[parameters('copied')]",
        "nested": "[reference('m').outputs.key.value]",
    }
    template = {
        "definitions": {"login": {"type": "object", "properties": {"password": {"type": "securestring"}}}},
        "parameters": {"Login": {"$ref": "#/definitions/login"}, "copied": {"defaultValue": "[parameters('login')]"}},
        "variables": {"open": "a", "v0": "[parameters( 'LOGIN' )]", "copy": [{"name": "each", "input": "[listKeys()]"}]}
        | {f"v{number + 1}": f"[variables('v{number}')]" for number in range(5000)},
        "resources": [module],
        "outputs": {name: {"value": value} for name, value in values.items()},
    }
    assert secret_outputs(template) == ["chained", "looped", "defaulted", "nested"]
