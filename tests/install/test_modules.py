"""Modules from every kind of source, the record of them, and the shared cache."""

import json
import shutil
import subprocess
from urllib.parse import parse_qs

import pytest

from berm.diagnostics import BermError
from berm.install.module_installer import fetch_module
from berm.install.module_sources import parse_module_source, redact
from berm.model.addresses import OPENTOFU_REGISTRY, TERRAFORM_REGISTRY
from tests.install.servers import sha256, tarred, zipped

ARCHIVE = zipped({"main.tf": "zipped", "a/main.tf": "a", "b/main.tf": "b"})


@pytest.mark.parametrize(
    ("source", "normal"),
    [
        ("acme/vpc/aws", "registry.opentofu.org/acme/vpc/aws"),
        ("Example.com:443/acme/vpc/aws//a/./b/", "example.com/acme/vpc/aws//a/b"),
        ("github.com/acme/vpc", "git::https://github.com/acme/vpc.git"),
        ("github.com/acme/vpc/a/b?ref=v1", "git::https://github.com/acme/vpc.git//a/b?ref=v1"),
        ("bitbucket.org/acme/vpc.git//a", "git::https://bitbucket.org/acme/vpc.git//a"),
        ("git@example.com:acme/vpc.git//a?ref=x/y", "git::ssh://git@example.com/acme/vpc.git//a?ref=x%2Fy"),
        ("git::me@example.com:vpc.git", "git::ssh://me@example.com/vpc.git"),
        ("git::/srv/vpc", "git::file:///srv/vpc"),
        ("b.s3-eu-west-1.amazonaws.com/m.zip", "s3::https://s3-eu-west-1.amazonaws.com/b/m.zip"),
        ("www.googleapis.com/storage/v1/b/m.zip", "gcs::https://www.googleapis.com/storage/v1/b/m.zip"),
    ],
)
def test_normal_form(source, normal):
    assert str(parse_module_source(source, OPENTOFU_REGISTRY)) == normal
    assert str(parse_module_source(normal, TERRAFORM_REGISTRY)) == normal


@pytest.mark.parametrize(
    ("source", "version", "message"),
    [
        ("modules/vpc", "", 'starting with "./"'),
        ("", "", "Invalid module source"),
        ("acme/vpc/aws//../x", "", "outside the package"),
        ("hg::https://example.com/x", "", 'by "hg"'),
        ("./absent", "", "Unreadable module directory"),
        ("./", "1.0", "Only a module from a registry"),
        ("acme/vpc/aws", "", "Module not installed"),
    ],
)
def test_errors_point_at_the_call(project, source, version, message):
    with pytest.raises(BermError, match=f"main.tf:1: .*{message}"):
        project.locate(source, version)


@pytest.mark.parametrize("secret", ["token@", "me:p@ss@", "me:p/w@"])
def test_redaction(secret):
    assert redact(f"git::https://{secret}example.com/r?sshkey=k&ref=v1") == "git::https://example.com/r?ref=v1"


def test_local_modules_need_no_init_but_stay_in_their_package(project):
    (project.root / ".terraform/modules/m/a").mkdir(parents=True)
    assert project.locate("../../home/", caller="x") == "../home"
    assert project.locate("../", caller=".terraform/modules/m/a") == ".terraform/modules/m"
    with pytest.raises(BermError, match="escapes module package"):
        project.locate("../..", caller=".terraform/modules/m/a")


def test_registry_module_stays_until_it_no_longer_fits(project, site):
    source = site.publish_module("vpc", "1.0.0", "1.1.0", "2.0.0", "3.0.0-rc1")
    assert project.get(source, "1.0.0") == project.get(source, "~> 1.0") == "# 1.0.0\n"
    assert project.get(source, "~> 1.0", upgrade=True) == "# 1.1.0\n"
    assert project.locate(source, "< 2") == ".terraform/modules/m/wrapper"
    with pytest.raises(BermError, match="version requirements have changed"):
        project.locate(source, ">= 2")
    with pytest.raises(BermError, match="source has changed"):
        project.locate(f"{source}//inner")
    assert project.get(f"{source}//inner") == "# inner 2.0.0\n"
    assert project.get(source, "3.0.0-rc1") == "# 3.0.0-rc1\n"
    with pytest.raises(BermError, match="No release of"):
        project.get(source, "9")


def test_one_download_serves_every_call_and_later_offline_runs(project, site):
    source = site.publish_module("vpc", "1.0.0")
    project.get_all([project.request(source, key=key) for key in "abcd"])
    assert site.count(".tar.gz") == 1
    site.stop()
    offline = project.sibling("offline")
    assert (offline.get(source), offline.warnings) == ("# 1.0.0\n", ["Using a cached module"])
    with pytest.raises(BermError, match="could not be reached"):
        offline.get(source, upgrade=True)


def test_a_module_of_either_public_registry_serves_for_both(project, site):
    site.publish_module("vpc", "1.0.0")
    site.routes["/modules/acme/vpc/aws/1.0.0/download"] = {"location": f"{site.url}/m.zip"}
    site.routes["/m.zip"] = ARCHIVE
    project.configure(f'host "{TERRAFORM_REGISTRY}" {{ services = {{ "modules.v1" = "{site.url}/modules/" }} }}')
    assert project.get("acme/vpc/aws", default_registry=TERRAFORM_REGISTRY) == "zipped"
    assert project.locate(f"{OPENTOFU_REGISTRY}/acme/vpc/aws") == ".terraform/modules/m"


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("/m.zip//a", "a"),
        (f"/m.zip?checksum=sha256:{sha256(ARCHIVE)}", "zipped"),
        ("/bare?archive=tar.xz", "tarred"),
        ("/m.zip//[a]*", "a"),
        ("/header", "a"),
        ("/meta", "b"),
    ],
)
def test_http(project, plain_site, path, text):
    plain_site.routes |= {
        "/m.zip": ARCHIVE,
        "/bare": tarred({"main.tf": "tarred"}, "xz"),
        "/header": (200, {"X-Terraform-Get": "/m.zip//a"}, b""),
        "/meta": f'<head><meta name="terraform-get" content="{plain_site.url}/m.zip//b"></head>'.encode(),
    }
    assert project.get(plain_site.url + path) == text


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/m.zip//*", "more than one folder"),
        ("/m.zip//c", "is not a folder"),
        (f"/m.zip?checksum={'0' * 64}", "Checksum mismatch"),
        ("/cut.zip?signature=s3cret", "was cut off"),
        ("/absent.zip?signature=s3cret", "answered 404"),
        ("/page", "no X-Terraform-Get"),
        ("/local", "points to a local file"),
        ("/again", "passes the request on"),
    ],
)
def test_a_failed_download_keeps_the_installed_module(project, site, path, message):
    site.routes |= {
        "/m.zip": ARCHIVE,
        "/cut.zip": (200, {"Content-Length": 999}, b"PK"),
        "/page": b"<html>",
        "/local": (200, {"X-Terraform-Get": f"file://{project.home}"}, b""),
        "/again": (200, {"X-Terraform-Get": "/again"}, b""),
    }
    project.get(f"{site.url}/m.zip")
    with pytest.raises(BermError, match=message) as failure:
        project.get(f"https://me:s3cret@{site.host}{path}")
    assert "s3cret" not in f"{failure.value} {project.lines}"
    assert (project.root / project.locate(f"{site.url}/m.zip") / "main.tf").read_text() == "zipped"
    assert list(project.root.parent.rglob(".berm-*")) == []


def test_netrc_and_url_passwords_stay_with_their_host(project, site, other_site):
    (project.home / ".netrc").write_text(f"machine {site.host} login me password pw")
    site.routes["/m.zip"] = (302, {"Location": f"{other_site.url}/m.zip"}, b"")
    other_site.routes["/m.zip"] = ARCHIVE
    assert project.get(f"{site.url}/m.zip") == project.sibling("next").get(f"https://a:b@{site.host}/m.zip") == "zipped"
    sent = [request.headers["Authorization"] for request in site.requests + other_site.requests]
    assert sent == ["Basic bWU6cHc=", "Basic YTpi", None, None]


def test_the_cache_hides_neither_a_change_nor_a_refusal(project, site):
    source = f"{site.url}/m.zip"
    for text in ("old", "new"):
        site.routes["/m.zip"] = zipped({"main.tf": text})
        assert project.sibling(text).get(source) == text
    site.routes["/m.zip"] = (403, {}, b"")
    with pytest.raises(BermError, match="403"):
        project.get(source)


def test_absolute_paths(project):
    (project.home / "m").mkdir()
    (project.home / "m/main.tf").write_text("in place")
    (project.home / "m.zip").write_bytes(ARCHIVE)
    assert project.get(str(project.home / "m")) == "in place"
    assert project.get(f"file://{project.home}/m.zip") == "zipped"
    assert (project.home / "m/main.tf").read_text() == "in place"


def test_init_repairs_a_damaged_manifest(project, site):
    source = site.publish_module("vpc", "1.0.0")
    project.get(source)
    (project.root / ".terraform/modules/modules.json").write_text('{"Modules": [')
    with pytest.raises(BermError, match="is damaged"):
        project.locate(source)
    assert project.get(source) == "# 1.0.0\n"


def test_from_module(project, site):
    source = site.publish_module("vpc", "1.0.0", "2.0.0")
    fetch_module(source, project.root, project.config)
    assert (project.root / "inner/main.tf").read_text() == "# inner 2.0.0\n"
    with pytest.raises(BermError, match="non-empty"):
        fetch_module(source, project.root, project.config)
    copy = project.sibling("copy")
    fetch_module("../project/inner", copy.root, project.config)
    assert (copy.root / "main.tf").read_text() == "# inner 2.0.0\n"


class Repository:
    def __init__(self, path, environment):
        self.path, self.environment = path, environment
        self.source = f"git::file://{path}"
        path.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
        return subprocess.check_output(command, cwd=self.path, env=self.environment, text=True).strip()

    def commit(self, text):
        (self.path / "main.tf").write_text(text)
        self.git("add", ".")
        self.git("commit", "-m", text)
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def repository(project):
    (project.home / ".gitconfig").write_text('[protocol "file"]\nallow = always\n')
    return Repository(project.home / "repository", project.environment)


def test_git_refs(project, repository):
    first = repository.commit("first")
    repository.git("tag", "-am", "release", "v1")
    repository.git("branch", "feature/x")
    repository.commit("second")
    assert project.get(repository.source) == "second"
    for query in ("ref=v1&depth=1", "ref=feature%2Fx", f"ref={first}", f"ref={first[:8]}", "ref=main~1"):
        assert project.get(f"{repository.source}?{query}") == "first"
    repository.commit("third")
    assert project.sibling("later").get(repository.source) == "third"
    shutil.rmtree(repository.path)
    assert project.sibling("pinned").get(f"{repository.source}?ref={first}") == "first"


def test_git_submodules(project, repository):
    inner = Repository(project.home / "inner", project.environment)
    inner.commit("inner")
    repository.git("submodule", "add", "../inner", "sub")
    repository.commit("outer")
    project.environment["GIT_DIR"] = str(inner.path / ".git")
    assert project.get(f"{repository.source}//sub") == "inner"
    assert list(project.root.rglob(".git")) == []


def test_git_over_http_and_then_offline(project, repository, plain_site):
    repository.commit("served")
    repository.git("update-server-info")
    folder = repository.path / ".git"
    files = [path for path in folder.rglob("*") if path.is_file()]
    plain_site.routes |= {f"/r.git/{path.relative_to(folder)}": path.read_bytes() for path in files}
    source = f"git::http://me:s3cret@{plain_site.host}/r.git"
    assert project.get(source) == "served"
    plain_site.stop()
    offline = project.sibling("offline")
    assert (offline.get(source), offline.warnings) == ("served", ["Using a cached module"])
    with pytest.raises(BermError, match="git fetch failed") as failure:
        project.get(source, upgrade=True)
    assert "s3cret" not in str(failure.value)


def test_git_over_ssh_with_a_key_in_the_source(project, repository):
    repository.commit("over ssh")
    ssh = project.home / "ssh"
    ssh.write_text('#!/bin/sh\ncp "$2" "$HOME/key"\nfor last; do :; done\nexec sh -c "$last"\n')
    ssh.chmod(0o755)
    project.environment["GIT_SSH_COMMAND"] = str(ssh)
    assert project.get(f"git@localhost:{repository.path}?sshkey=a2V5") == "over ssh"
    assert (project.home / "key").read_text() == "key"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{}?ref=--upload-pack=x", "Invalid git ref"),
        ("{}?ref=absent", "has no branch, tag or commit"),
        ("{}?depth=--x", "Invalid git depth"),
        ("git::ssh://-oProxyCommand=x/y", "Invalid git address"),
        ("git::ext://x", "Invalid git address"),
        ("{}/absent", "git fetch failed"),
    ],
)
def test_git_refusals(project, repository, source, message):
    repository.commit("first")
    with pytest.raises(BermError, match=message):
        project.get(source.format(repository.source))


def test_s3(project, moto, monkeypatch):
    for name, value in moto.env.items():
        monkeypatch.setenv(name, value)
    s3 = moto.client("s3")
    s3.create_bucket(Bucket="modules")
    for key, body in {"m.zip": ARCHIVE, "folder/main.tf": b"loose", "folder2/main.tf": b"other"}.items():
        s3.put_object(Bucket="modules", Key=key, Body=body)
    assert project.get(f"s3::{moto.url}/modules/m.zip//a") == "a"
    assert project.get(f"s3::{moto.url}/modules/folder") == "loose"
    assert project.get("modules.s3.us-east-1.amazonaws.com/m.zip") == "zipped"
    with pytest.raises(BermError, match="NoSuchKey"):
        project.get(f"s3::{moto.url}/modules/absent.zip")


def test_gcs(project, plain_site):
    def listing(request):
        second = "pageToken" in request.query
        return {"items": [{"name": "f/main.tf"}]} if second else {"items": [{"name": "f/"}], "nextPageToken": "2"}

    objects = "/storage/v1/b/bucket/o"
    plain_site.routes |= {objects: listing, f"{objects}/f%2Fmain.tf": b"loose", f"{objects}/m.zip": ARCHIVE}
    project.environment |= {"STORAGE_EMULATOR_HOST": plain_site.host, "GOOGLE_OAUTH_ACCESS_TOKEN": "t"}
    assert project.get("gcs::https://www.googleapis.com/storage/v1/bucket/m.zip") == "zipped"
    assert project.get("gcs::https://www.googleapis.com/storage/v1/bucket/f") == "loose"
    assert {request.headers["Authorization"] for request in plain_site.requests} == {"Bearer t"}


def test_oci(project, site):
    def guarded(content):
        challenge = (401, {"WWW-Authenticate": f'Bearer realm="{site.url}/token",service="s"'}, b"")
        return lambda request: content if request.headers["Authorization"] == "Bearer granted" else challenge

    layer = {"mediaType": "archive/zip", "digest": f"sha256:{sha256(ARCHIVE)}"}
    manifest = json.dumps({"artifactType": "application/vnd.opentofu.modulepkg", "layers": [layer]}).encode()
    digests = [f"sha256:{sha256(manifest)}", f"sha256:{'0' * 64}"]
    site.routes |= {f"/v2/a/m/manifests/{name}": guarded(manifest) for name in ("latest", *digests)}
    site.routes[f"/v2/a/m/blobs/{layer['digest']}"] = guarded(ARCHIVE)
    site.routes["/token"] = lambda it: {"token": "granted" if it.headers["Authorization"] == "Basic YTpi" else "no"}
    source = f"oci://{site.host}/a/m"
    with pytest.raises(BermError, match="401"):
        project.get(source)
    (project.home / ".docker").mkdir()
    (project.home / ".docker/config.json").write_text(json.dumps({"auths": {site.host: {"auth": "YTpi"}}}))
    assert project.get(f"{source}//b") == "b"
    shutil.rmtree(project.home / ".docker")
    project.configure(f'oci_credentials "{site.host}/a" {{ username = "a" password = "b" }}')
    assert project.get(f"{source}?digest={digests[0]}") == "zipped"
    with pytest.raises(BermError, match="Checksum mismatch"):
        project.get(f"{source}?digest={digests[1]}")
    grants = []
    site.routes["/token"] = lambda request: (
        grants.append(parse_qs(request.body.decode())) or {"access_token": "granted"}
    )
    project.configure("")
    (project.home / ".docker").mkdir()
    (project.home / ".docker/config.json").write_text(
        json.dumps({"auths": {f"{site.url}/v1/": {"identitytoken": "r"}}})
    )
    assert project.get(f"{source}//a") == "a"
    assert (grants[0]["grant_type"], grants[0]["refresh_token"]) == (["refresh_token"], ["r"])


@pytest.mark.parametrize(
    "source",
    [
        "https://me:SECRET@HOST/m.zip",
        "https://ghp_SECRET0123456789abcdefgh@HOST/m.zip",
        "https://HOST/m.zip?archive=zip&X-Amz-Signature=SECRET&token=SECRET",
    ],
)
def test_the_record_of_a_source_holds_no_secret(project, site, source):
    site.routes["/m.zip"] = ARCHIVE
    source = source.replace("HOST", site.host)
    assert project.get(source) == "zipped"
    assert [path for path in project.root.parent.rglob("*") if path.is_file() and b"SECRET" in path.read_bytes()] == []
    assert project.locate(source) == ".terraform/modules/m"
    with pytest.raises(BermError, match="source has changed"):
        project.locate(source.replace("m.zip", "n.zip").replace("n.zip?", "m.zip?").replace("token=", "token=x"))


CACHE_DAMAGE = {
    "changed": lambda entry: (entry / "files/wrapper/main.tf").write_text(""),
    "missing": lambda entry: (entry / "files/wrapper/inner/main.tf").unlink(),
    "added": lambda entry: (entry / "files/wrapper/more.tf").write_text(""),
    "emptied": lambda entry: shutil.rmtree(entry / "files"),
    "no record": lambda entry: (entry / "record").write_text(""),
}


@pytest.mark.parametrize("damage", CACHE_DAMAGE)
def test_a_damaged_cache_is_never_used(project, site, damage):
    source = site.publish_module("vpc", "1.0.0")
    project.get(source)
    (entry,) = (project.cache / "modules-v1").glob("*/")
    CACHE_DAMAGE[damage](entry)
    assert (project.sibling("online").get(source), site.count("package.tar.gz")) == ("# 1.0.0\n", 2)
    CACHE_DAMAGE[damage](entry)
    site.stop()
    with pytest.raises(BermError, match="could not be reached"):
        project.sibling("offline").get(source)


def test_a_registrys_body_comes_before_its_header(project, site):
    site.routes["/m.zip"] = ARCHIVE
    site.publish_module("vpc", "1.0.0")
    reply = (200, {"X-Terraform-Get": "/m.zip//a"}, b'{"location": "/m.zip//b"}')
    site.routes["/modules/acme/vpc/aws/1.0.0/download"] = reply
    assert project.get(f"{site.host}/acme/vpc/aws") == "b"


def test_an_oci_download_answers_only_its_own_registrys_challenge(project, site, other_site):
    layer = {"mediaType": "archive/zip", "digest": f"sha256:{sha256(ARCHIVE)}"}
    blob = f"/v2/a/m/blobs/{layer['digest']}"
    challenge = (401, {"WWW-Authenticate": f'Bearer realm="{site.url}/token"'}, b"")
    site.routes["/v2/a/m/manifests/latest"] = {"artifactType": "application/vnd.opentofu.modulepkg", "layers": [layer]}
    site.routes["/token"] = {"token": "granted"}
    site.routes[blob], other_site.routes["/blob"] = (307, {"Location": f"{other_site.url}/blob"}, b""), challenge
    with pytest.raises(BermError, match="401"):
        project.get(f"oci://{site.host}/a/m")
    assert "/token" not in [request.path for request in site.requests]
    site.routes[blob] = lambda request: ARCHIVE if request.headers["Authorization"] else challenge
    assert project.get(f"oci://{site.host}/a/m") == "zipped"
