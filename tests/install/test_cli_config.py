"""CLI configuration files, and the credentials that they lead to."""

import json

import pytest

from berm.diagnostics import BermError
from berm.install.cli_config import Method
from berm.install.credentials import Credentials
from berm.model.addresses import OPENTOFU_REGISTRY, TERRAFORM_REGISTRY, ProviderSource

SETTINGS = """\
# Syntax that only the first version of HCL has.
plugin_cache_dir = "${HOME}/plugins" // expanded
disable_checkpoint = true
credentials "Example.COM:443" { token = "one" }
host "example.com" { services = { "modules.v1" = "https://example.com/m/", } }
/* several
   lines */
provider_installation {
  dev_overrides { "acme/dev" = "/build" }
  network_mirror { url = "https://example.com/", include = ["example.com/*/*"] download_retry_count = 0 }
  direct { exclude = ["example.com/*/*",] }
}
"""


@pytest.mark.parametrize("text", [SETTINGS, "\ufeff" + SETTINGS.replace("\n", "\r\n")])
def test_reads_every_setting(project, text):
    project.configure(text)
    config = project.config
    assert config.plugin_cache == project.home / "plugins"
    assert Credentials(config).token("example.com") == "one"
    assert config.hosts == {"example.com": {"modules.v1": "https://example.com/m/"}}
    assert str(config.dev_overrides[ProviderSource(TERRAFORM_REGISTRY, "acme", "dev")]) == "/build"
    assert config.methods == (
        Method("network_mirror", "https://example.com/", ("example.com/*/*",), retries=0),
        Method("direct", exclude=("example.com/*/*",)),
    )
    assert config.warnings == []
    assert "one" not in repr(config)


def test_precedence_of_files_and_variables(project):
    project.configure('plugin_cache_dir = "/terraformrc"')
    (project.home / ".tofurc").write_text('plugin_cache_dir = "/tofurc"')
    assert project.config.plugin_cache.name == "tofurc"
    chosen = project.home / "chosen.tfrc.json"
    chosen.write_text(json.dumps({"plugin_cache_dir": "/chosen", "provider_installation": [{"direct": [{}]}]}))
    project.environment["TF_CLI_CONFIG_FILE"] = str(chosen)
    assert (project.config.plugin_cache.name, project.config.methods) == ("chosen", (Method("direct"),))
    project.environment["TF_PLUGIN_CACHE_DIR"] = "/variable"
    assert project.config.plugin_cache.name == "variable"
    chosen.unlink()
    assert [warning.summary for warning in project.config.warnings] == ["Unable to open CLI configuration file"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('credentials "a" {\n token = "s3cret }', r"\.terraformrc:2"),
        ('credentials "a" { token = s3cret }', "expected a quoted string"),
        ('credentials "a" { token = "s3cret"', "closing brace"),
        ('credentials "a" { token = ["s3cret"] }', "token must be a string"),
        ('{"credentials": {"a": {"token": "s3cret"', "truncated"),
        ("provider_installation { mirror {} }", "not one of the methods"),
        ("provider_installation { filesystem_mirror {} }", 'needs the argument "path"'),
        ('provider_installation { direct { include = ["a*/b"] } }', "is not a pattern"),
        ("provider_installation {}\nprovider_installation {}", "only one"),
        ("a = " + "[" * 5000, "nested"),
    ],
)
def test_errors_never_quote_a_token(project, text, message):
    project.configure(text)
    with pytest.raises(BermError, match=message) as failure:
        _ = project.config
    assert "s3cret" not in str(failure.value)
    assert failure.value.diagnostics[0].span is None


def test_patterns_without_a_host_cover_both_public_registries():
    method = Method("direct", include=("hashicorp/*",), exclude=("*/*/dns",))
    hosts = (OPENTOFU_REGISTRY, TERRAFORM_REGISTRY, "example.com")
    assert [method.serves(ProviderSource(host, "hashicorp", "aws")) for host in hosts] == [True, True, False]
    assert not method.serves(ProviderSource(OPENTOFU_REGISTRY, "hashicorp", "dns"))


def test_implied_mirror_keeps_its_providers_from_the_registry(project):
    (project.root / "terraform.d/plugins/example.com/acme/a").mkdir(parents=True)
    assert project.config.installation_methods(project.root) == (
        Method("filesystem_mirror", str(project.root / "terraform.d/plugins")),
        Method("direct", exclude=("example.com/acme/a",)),
    )


def test_token_comes_from_variable_then_file_then_helper(project):
    helper = project.home / ".terraform.d/plugins/terraform-credentials-vault"
    helper.parent.mkdir(parents=True)
    helper.write_text('#!/bin/sh\n[ $2 = get ] && echo "{\\"token\\": \\"$*\\"}" || cat > "$HOME/$2"\n')
    helper.chmod(0o755)
    project.configure(
        'credentials_helper "vault" { args = ["-x"] }\n'
        'credentials "café.fr" { token = "file" }\ncredentials "b.com" { token = "file" }'
    )
    project.environment["TF_TOKEN_xn____caf__dma_fr"] = "variable"
    credentials = Credentials(project.config)
    tokens = [credentials.token(host) for host in ("xn--caf-dma.fr", "b.com", "c.com")]
    assert tokens == ["variable", "file", "-x get c.com"]
    assert credentials.store("c.com", "new") == 'the "vault" credentials helper'
    assert (project.home / "store").read_text() == '{"token":"new"}'
    assert credentials.forget("c.com")
    assert (project.home / "forget").exists()


def test_a_comment_does_not_swallow_lines_that_end_with_a_lone_cr(project):
    (project.home / ".terraformrc").write_bytes(b'# mine\rplugin_cache_dir = "cache"\r')
    with pytest.raises(BermError, match="lone CR"):
        project.config  # noqa: B018
