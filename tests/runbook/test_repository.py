"""`berm package` against a static web server, and the conversion of a chart against Helm."""

import hashlib
import io
import os
import subprocess
import tarfile

import pytest
import yaml

from berm.diagnostics import BermError
from berm.reconcile.packages import PackageSource
from berm.runbook.packaging import build
from berm.runbook.repository import MAX_UNPACKED_BYTES
from tests.lab.web_server import WebServer
from tests.runbook.writing import config_map, package, plan, task


class Static(WebServer):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def answer(self, request):
        path = self.folder / request.path.lstrip("/")
        return (200, path.read_bytes()) if path.is_file() else (404, b"")


@pytest.fixture
def served(berm):
    for version, app in (("1.9.0", "5.7"), ("1.10.0", "5.7"), ("2.0.0", "5.6")):
        name = f"map-{version}.yaml"
        templates = {name: config_map("from-repository", version="{{ .OperatorVersion }}", size="{{ .Params.size }}")}
        about = {"appVersion": app, "description": "Sells things."}
        tasks = [task("map", "Apply", name)]
        berm.write(package(tasks, templates, [{"name": "size"}], "shop", version, "src/", about, deploy=plan("map")))
        berm.write({"src/terraform.tfvars": "secret = 1"})
        build(berm.directory / "src", berm.directory / "site")
    berm("package", "index", "site")
    with Static(berm.directory / "site") as server:
        berm.env["BERM_PACKAGE_REPOSITORY"] = server.url
        berm.env["BERM_CACHE_DIR"] = str(berm.directory / "cache")
        yield server


def test_build_search_install_and_upgrade(berm, kube, served):
    archive = served.folder / "shop-5.6_2.0.0.tgz"
    assert berm("package", "build", "src").stdout.split()[0] == hashlib.sha256(archive.read_bytes()).hexdigest()
    with tarfile.open(archive) as tar:
        assert tar.getnames() == ["templates/map-2.0.0.yaml", "params.yaml", "operator.yaml"]
    assert "shop 2.0.0 is valid" in berm("package", "verify", archive).stdout
    assert berm("package", "search", "SELLS").stdout.split("\n")[1] == "shop  1.10.0   5.7          Sells things."
    assert len(berm("package", "search", "-versions").stdout.splitlines()) == 4
    berm("package", "search", "nothing", status=1)
    berm.write({"values.tfvars": "size = 2"})
    for words, version in ((["-version=1.9.0"], "1.9.0"), ([], "1.10.0")):
        berm("package", "install", "shop", "-auto-approve", "-var-file=values.tfvars", *words)
        found = kube.request("GET", "/api/v1/namespaces/default/configmaps/from-repository")[1]
        assert found["data"] == {"version": version, "size": "2"}
    assert os.listdir(berm.directory / "shop/templates") == ["map-1.10.0.yaml"]
    berm.at("shop").destroy()


def test_digests_are_checked(berm, served):
    (served.folder / "shop-5.7_1.10.0.tgz").write_bytes((served.folder / "shop-5.7_1.9.0.tgz").read_bytes())
    assert "digest mismatch" in berm("package", "install", "shop", "-apply=false", status=1).stderr
    url = f"{served.url}/shop-5.7_1.9.0.tgz"
    assert "Pass -digest" in berm("package", "install", url, status=1).stderr
    assert "digest mismatch" in berm("package", "install", url, f"-digest={'0' * 64}", status=1).stderr
    index = served.folder / "index.yaml"
    index.write_text(index.read_text().replace("digest:", "checksum:"))
    assert "cannot be verified" in berm("package", "install", "shop", "-version=1.9.0", status=1).stderr
    assert not (berm.directory / "shop").exists()


def test_a_reconciler_follows_the_repository(berm, served):
    source = PackageSource(served.url, "shop", "", berm.directory / "checkout", berm.env)
    first = source.fetch()
    assert (first.revision, source.fetch()) == ("1.10.0", first)
    (served.folder / "shop-5.7_1.10.0.tgz").unlink()
    berm("package", "index", "site", f"-url={served.url}/")
    assert "operatorVersion: 1.9.0" in (source.fetch().directory / "operator.yaml").read_text()
    with pytest.raises(BermError, match='Did you mean "shop"'):
        PackageSource(served.url, "shoe", "", berm.directory / "other", berm.env).fetch()


@pytest.mark.parametrize(
    ("name", "link", "size", "problem"),
    [
        ("../../../escaped", "", 0, "outside its folder"),
        ("operator.yaml", "../../../escaped", 0, "leads outside"),
        ("large", "", MAX_UNPACKED_BYTES + 1, "over 64 MB"),
    ],
)
def test_archives_are_confined_and_limited(berm, name, link, size, problem):
    member = tarfile.TarInfo(name)
    member.size, member.linkname, member.type = size, link, tarfile.SYMTYPE if link else tarfile.REGTYPE
    with tarfile.open(berm.directory / "bad.tgz", "w:gz", compresslevel=1) as tar:
        tar.addfile(member, io.BytesIO(bytes(size)))
    errors = berm(
        "package", "install", "bad.tgz", status=1, env={"BERM_CACHE_DIR": str(berm.directory / "cache")}
    ).stderr
    assert problem in " ".join(errors.split())
    assert not (berm.directory / "escaped").exists()


CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: web\nversion: 0.3.0\nappVersion: '1.20'\n",
    "chart/values.yaml": "replicas: 2\nimage: {name: nginx, tag: '1.20'}\nmode: fast\nextra: false\n",
    "chart/templates/_names.tpl": '{{ define "name" }}{{ printf "%s-web" .Release.Name | trunc 63 }}{{ end }}',
    "chart/templates/map.yaml": config_map(
        "{{ include `name` . }}",
        replicas="{{ .Values.replicas }}",
        image="{{ .Values.image.name }}:{{ .Values.image.tag }}",
        mode="{{ upper .Values.mode }}{{ if .Values.extra }}!{{ end }}",
        braces="{{ `{{ kept }}` }} {{ .Release.Namespace }}",
    ),
    "chart/templates/test.yaml": config_map("t\n  annotations: {helm.sh/hook: test}", a="{{ randAlpha 20 }}"),
    "chart/templates/hook.yaml": config_map("hook\n  annotations: {helm.sh/hook: pre-install}", a="1"),
}


def test_a_converted_chart_renders_what_helm_does(berm, lab):
    helm = lab.program("helm")
    berm.env["PATH"] += f"{os.pathsep}{helm.parent}"
    berm.write(CHART | {"mine.yaml": "extra: true"})
    assert "no parameters: mode, extra." in berm("package", "convert", "chart", "web", "-values=mine.yaml").stdout
    steps = yaml.safe_load((berm.directory / "web/operator.yaml").read_text())["plans"]["deploy"]["phases"][0]["steps"]
    assert [step["name"] for step in steps] == ["before", "objects", "before-cleanup"]
    ours = berm.at("web")("synth", "-stack=one", "-namespace=two", "-var=replicas=5", "-var=image_tag=9").stdout
    words = [helm, "template", "one", "chart", "-n", "two", "--no-hooks", "--set=replicas=5,image.tag=9,extra=true"]
    theirs = subprocess.check_output(words, cwd=berm.directory, env=berm.env)
    assert [(each["metadata"]["name"], each["data"]) for each in map(yaml.safe_load, (ours, theirs))] == 2 * [
        ("one-web", {"replicas": "5", "image": "nginx:9", "mode": "FAST!", "braces": "{{ kept }} two"})
    ]
    berm.write({"chart/templates/random.yaml": config_map("random", a="{{ randAlpha 20 }}")})
    assert "renders differently" in berm("package", "convert", "chart", "other", status=1).stderr
