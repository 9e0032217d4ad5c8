import subprocess
import sys

from berm.lang.functions import library


def test_it_has_the_functions_of_both_peers_with_their_parameters(tofu, terraform):
    signatures = {}
    for peer in (terraform, tofu):
        signatures |= peer.json("metadata", "functions", "-json")["function_signatures"]
    expected = {
        name: ([each["name"] for each in signature.get("parameters", [])], "variadic_parameter" in signature)
        for name, signature in signatures.items()
        if "::" not in name and name not in ("try", "can", "convert")
    }
    found = {name: library.find(name) for name in library.names()}
    assert {
        name: ([each.name for each in function.parameters], function.variadic is not None)
        for name, function in found.items()
    } == expected


def test_names():
    assert library.find("core::upper") is library.find("upper")
    assert library.find("uper") is None
    assert [name for name in library.names() if library.find(name).impure] == ["bcrypt", "timestamp", "uuid"]


def test_common_functions_import_nothing_heavy():
    program = (
        "import sys; from berm.lang.functions.library import find\n"
        "list(map(find, 'length merge format replace jsonencode cidrsubnet file concat toset'.split()))\n"
        "print({'yaml', 're2', 'regex', 'cryptography', 'bcrypt'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
