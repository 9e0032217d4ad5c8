import pytest

from berm.diagnostics import BermError, SourceFile
from berm.hcl.parser import parse_expression
from berm.model.address_parsing import (
    parse_address,
    parse_module,
    parse_provider_address,
    parse_provider_source,
    parse_target,
    target_of,
)
from berm.model.addresses import Address, ProviderAddress, ProviderSource, Target

TARGETS = {
    "a.b": Target((), "managed", "a", "b"),
    "data.a.b-c[10]": Target((), "data", "a", "b-c", 10),
    "a.module": Target((), "managed", "a", "module"),
    'module.m["x.y]"].module.module[0]': Target((("m", "x.y]"), ("module", 0))),
    'module.m.ephemeral.a.é[""]': Target((("m", None),), "ephemeral", "a", "é", ""),
    r'a.b["\"\\\n$${x}"]': Target((), "managed", "a", "b", '"\\\n${x}'),
}


@pytest.mark.parametrize(("text", "target"), TARGETS.items())
def test_text_and_expression_agree_and_round_trip(text, target):
    assert parse_target(text) == target_of(parse_expression(SourceFile("x", text))) == target
    assert str(target) == text


@pytest.mark.parametrize(
    "text", ["a", "module", "a.b.c", "a[0].b", "a.b[0][1]", "a.b[x]", "a.b[1.5]", "data.a", "var.x", "module[0].a"]
)
def test_invalid_targets(text):
    with pytest.raises(BermError, match="Invalid address"):
        parse_target(text)
    with pytest.raises(BermError, match="x:1: Invalid address"):
        target_of(parse_expression(SourceFile("x", text)))


def test_addresses_and_modules():
    assert parse_address("module.m[1].a.b") == Address((("m", 1),), "managed", "a", "b")
    assert parse_module("") == ()
    assert parse_module('module.a["k"].module.b') == (("a", "k"), ("b", None))
    for parse, text in [(parse_address, "module.m"), (parse_address, ""), (parse_module, "module.m.a.b")]:
        with pytest.raises(BermError, match="Invalid address"):
            parse(text)


def test_provider_addresses():
    source = ProviderSource("example.com:8443", "acme", "db")
    for address in [ProviderAddress(source), ProviderAddress(source, ("a", "b"), "west", 'k"')]:
        assert parse_provider_address(str(address)) == address
    for text in ["provider.db", 'provider["db"]', 'module.a[0].provider["a.b/c/d"]', 'provider["a.b/c/d"].x[0]']:
        with pytest.raises(BermError, match="Invalid address"):
            parse_provider_address(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("aws", "r.test/hashicorp/aws"),
        ("Acme/DB", "r.test/acme/db"),
        ("Example.com:443/acme/db", "example.com/acme/db"),
        ("terraform", "terraform.io/builtin/terraform"),
    ],
)
def test_provider_sources(text, expected):
    assert str(parse_provider_source(text, "r.test")) == expected


@pytest.mark.parametrize("text", ["", "a/b/c/d", "a/b_c", "../a/b", "a/../b", "a.b:x/c/d", "a/terraform-provider-b"])
def test_invalid_provider_sources(text):
    with pytest.raises(BermError, match="Invalid provider"):
        parse_provider_source(text, "r.test")
