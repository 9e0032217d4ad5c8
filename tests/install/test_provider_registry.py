"""Providers over the network: registries, mirrors, signatures, failures and the plugin cache."""

import multiprocessing
import shutil
from pathlib import Path

import pytest

from berm.diagnostics import BermError
from berm.install import web
from berm.install.lock_file import read_locks
from berm.install.provider_commands import lock_providers, mirror_providers
from berm.install.provider_installer import install_providers
from berm.install.signatures import verify_signature
from berm.model.addresses import OPENTOFU_REGISTRY, ProviderSource
from tests.install.servers import OTHER_PLATFORM, PLATFORM, provider_zip, sha256

ZIP = f"/tool/2.0.0/{PLATFORM}.zip"


@pytest.fixture
def tool(site):
    return site.publish_provider("tool", "1.0.0", "2.0.0", "3.0.0-beta1")


def kinds(project, source):
    return sorted(value[:2] for value in read_locks(project.root)[source].hashes)


def test_installs_the_newest_release_and_then_needs_no_network(project, site, tool):
    result = project.install({tool: []})
    assert (result.versions, result.warnings) == ({tool: "2.0.0"}, [])
    assert kinds(project, tool) == ["h1", "zh", "zh"]
    assert "(signed, key ID " in project.lines[-1]
    site.stop()
    assert project.install({tool: []}).lock_file == "unchanged"
    assert project.providers().executable(tool).read_text() == f"2.0.0 for {PLATFORM}"


def test_a_lock_file_from_another_platform_is_completed_unless_read_only(project, tool):
    lock_providers({tool: []}, project.root, project.config, project.cache, platforms=[OTHER_PLATFORM])
    result = project.install({tool: []}, readonly=True)
    assert [warning.summary for warning in result.warnings] == ["Provider lock file not updated"]
    assert project.providers().executable(tool).exists()
    assert project.install({tool: []}).lock_file == "updated"
    assert kinds(project, tool) == ["h1", "h1", "zh", "zh"]


FAULTS = {
    "other content": (lambda site: site.routes.update({ZIP: provider_zip("tool", "evil")}), "Checksum mismatch"),
    "cut off": (lambda site: site.routes.update({ZIP: (200, {"Content-Length": 999}, b"PK")}), "was cut off"),
    "server error": (lambda site: site.routes.update({ZIP: (503, {}, b"")}), "answered 503"),
    "unreachable": (lambda site: site.stop(), "could not be reached"),
    "edited list": (lambda site: site.routes.update({"/tool/2.0.0/SUMS": b"edited"}), "Invalid signature"),
    "no signature": (lambda site: site.routes.update({"/tool/2.0.0/SUMS.sig": b""}), "Invalid signature"),
    "no keys": (lambda site: site.download_document("tool", "2.0.0").pop("signing_keys"), "not signed"),
    "unlisted": (lambda site: site.download_document("tool", "2.0.0").update(shasum="0" * 64), "publisher's list"),
    "old protocol": (lambda site: site.download_document("tool", "2.0.0").update(protocols=["4.0"]), "Incompatible"),
    "no platform": (lambda site: site.routes.update({ZIP: (404, {}, b"")}), "answered 404"),
    "not JSON": (lambda site: site.routes.update({"/providers/acme/tool/versions": b"<html>"}), "Invalid response"),
    "no service": (lambda site: site.services.clear(), "does not offer"),
    "loop": (lambda site: site.routes.update({ZIP: (302, {"Location": ZIP}, b"")}), "redirects over"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_upgrade_leaves_the_directory_usable(project, site, tool, fault):
    project.install({tool: ["1.0.0"]})
    locked = project.lock_file.read_bytes()
    inject, message = FAULTS[fault]
    inject(site)
    with pytest.raises(BermError, match=message) as failure:
        project.install({tool: []}, upgrade=True)
    assert str(tool) in str(failure.value)
    assert project.lock_file.read_bytes() == locked
    assert project.providers().executable(tool).read_text() == f"1.0.0 for {PLATFORM}"
    assert [path.name for path in project.root.rglob("2.0.0/*") if path.suffix != ".lock"] == []


def test_a_signed_package_that_the_lock_file_does_not_know_is_refused(project, tool):
    project.lock_file.write_text(f'provider "{tool}" {{\n version = "2.0.0"\n hashes = ["h1:other"]\n}}\n')
    with pytest.raises(BermError, match="does not match any of the checksums"):
        project.install({tool: []}, upgrade=True)


def test_every_failure_is_reported(project, site, tool):
    with pytest.raises(BermError, match=r"(?s)not found in.*The newest available are 1.0.0, 2.0.0"):
        project.install({tool: [">= 9"], ProviderSource(site.host, "acme", "absent"): []})


def test_retries(project, site, tool):
    answers = [site.routes[ZIP], (200, {"Content-Length": 999}, b"PK"), (429, {}, b"")]
    site.routes[ZIP] = lambda _: answers.pop()
    project.install({tool: []})
    assert sum(line.startswith("- Retrying") for line in project.lines) == 2


def test_download_limit(project, tool, monkeypatch):
    monkeypatch.setattr(web, "MAX_DOWNLOAD_BYTES", 10)
    with pytest.raises(BermError, match="Response too large"):
        project.install({tool: []})


def test_an_untrusted_certificate_is_refused(project, site, tool):
    del project.environment["SSL_CERT_FILE"]
    with pytest.raises(BermError, match="Invalid TLS certificate"):
        project.install({tool: []})
    assert site.requests == []


def test_a_token_goes_only_to_its_registry(project, site, other_site, tool):
    path = "/providers/acme/tool/versions"
    other_site.routes[path] = site.routes[path]
    site.routes[path] = (302, {"Location": other_site.url + path}, b"")
    project.configure(f'credentials "{site.host}" {{ token = "s3cret" }}')
    project.install({tool: []})
    sent = {request.path.split("/")[1]: request.headers["Authorization"] for request in site.requests}
    assert sent == {".well-known": "Bearer s3cret", "providers": "Bearer s3cret", "tool": None}
    assert [request.headers["Authorization"] for request in other_site.requests] == [None]
    site.routes[path] = (401, {}, b"s3cret is wrong")
    with pytest.raises(BermError, match="berm login") as failure:
        project.install({tool: []}, upgrade=True)
    assert "s3cret" not in str(failure.value)


def test_https_is_never_redirected_to_http(project, site, plain_site, tool):
    site.routes[ZIP] = (302, {"Location": plain_site.url}, b"")
    with pytest.raises(BermError, match="plain HTTP"):
        project.install({tool: []})
    assert plain_site.requests == []


def test_only_opentofus_registry_may_lack_keys(project, site, tool):
    project.configure(f'host "{OPENTOFU_REGISTRY}" {{ services = {{ "providers.v1" = "{site.url}/providers" }} }}')
    site.download_document("tool", "2.0.0")["signing_keys"] = {"gpg_public_keys": None}
    requirements = {ProviderSource(OPENTOFU_REGISTRY, "acme", "tool"): []}
    assert [warning.summary for warning in project.install(requirements).warnings] == ["Provider is not signed"]
    project.environment["OPENTOFU_ENFORCE_GPG_VALIDATION"] = "true"
    with pytest.raises(BermError, match="not signed"):
        project.sibling("strict").install(requirements)


def test_an_old_key_that_has_since_expired_still_verifies(site):
    """The key is from GnuPG: RSA, bound with SHA-1, and valid during 2018."""
    folder = Path(__file__).with_name("expired_key")
    document, signature = (folder / "document.txt").read_bytes(), (folder / "signature.asc").read_bytes()
    unrelated = str(site.key.extract_certificate())
    assert verify_signature(document, signature, ["junk", unrelated, (folder / "key.asc").read_text()]).expired
    with pytest.raises(BermError, match="Invalid signature"):
        verify_signature(document, signature, [unrelated])


def test_parallel_runs_share_one_download(project, site, tool):
    project.environment["TF_PLUGIN_CACHE_DIR"] = str(project.home / "plugins")
    projects = [project.sibling(name) for name in "abc"]
    context = multiprocessing.get_context("spawn")
    runs = [context.Process(target=install_providers, args=({tool: []}, *each.places)) for each in projects]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    assert [run.exitcode for run in runs] == [0, 0, 0]
    assert site.count(".zip") == 1
    assert len({each.providers().executable(tool).resolve() for each in projects}) == 1
    assert kinds(projects[2], tool) == ["h1", "zh", "zh"]


def test_plugin_cache_serves_offline_and_is_repaired_online(project, site, tool):
    project.environment["TF_PLUGIN_CACHE_DIR"] = str(project.home / "plugins")
    project.install({tool: []})
    project.providers().executable(tool).write_text("damaged")
    project.install({tool: []})
    site.stop()
    shutil.rmtree(project.root / ".terraform")
    assert project.install({tool: []}).lock_file == "unchanged"
    assert project.providers().executable(tool).read_text() == f"2.0.0 for {PLATFORM}"


def test_a_written_mirror_serves_as_folder_and_over_https(project, site, other_site, tool):
    mirror = project.home / "mirror"
    mirror_providers({tool: []}, project.root, project.config, mirror, platforms=[PLATFORM, OTHER_PLATFORM])
    mirror_providers({tool: ["1.0.0"]}, project.root, project.config, mirror)
    site.stop()
    other_site.routes |= {f"/m/{path.relative_to(mirror)}": path.read_bytes() for path in mirror.glob("*/*/*/*")}
    project.configure(f'provider_installation {{ network_mirror {{ url = "{other_site.url}/m/" }} }}')
    assert project.install({tool: []}).versions == {tool: "2.0.0"}
    assert kinds(project, tool) == ["h1"]
    for origin in ({"net_mirror": f"{other_site.url}/m/"}, {"fs_mirror": str(mirror)}):
        lock_providers({tool: []}, project.root, project.config, project.cache, platforms=[OTHER_PLATFORM], **origin)
        assert kinds(project, tool) == ["h1", "h1"]
    other_site.routes[f"/m/{tool}/terraform-provider-tool_1.0.0_{PLATFORM}.zip"] = provider_zip("tool", "evil")
    with pytest.raises(BermError, match="Checksum mismatch"):
        project.install({tool: ["1.0.0"]}, upgrade=True)


def test_a_registry_may_supply_other_platforms_checksums(project, site, tool):
    signed = f"zh:{sha256(provider_zip('tool', '2.0.0', OTHER_PLATFORM))}"
    packages = {OTHER_PLATFORM: {"hashes": [signed, "h1:known"]}, "plan9_arm": {"hashes": ["zh:no", "h1:unknown"]}}
    site.download_document("tool", "2.0.0")["packages"] = packages
    project.install({tool: []})
    assert read_locks(project.root)[tool].hashes & {"h1:known", "h1:unknown", "zh:no"} == {"h1:known"}
