"""Charts, with the real `helm`."""

import base64
import functools
import hashlib
import http.server
import json
import re
import threading

import pytest

from tests.kubernetes.samples import claim, container_of, definition, deployment, documents, manifest
from tests.lab.commands import kill_group
from tests.lab.servers import LOOPBACK


def chart(prefix="", name="shop", values="", more="", **templates):
    files = {f"templates/{key}.yaml": text for key, text in templates.items()}
    files |= {"Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: 1.0.0\n{more}", "values.yaml": values}
    return {prefix + path: text for path, text in files.items()}


def template(kind, name, **data):
    section = "stringData" if kind == "Secret" else "data"
    lines = "".join(f"\n  {key}: {text}" for key, text in data.items())
    return f"apiVersion: v1\nkind: {kind}\nmetadata:\n  name: {name}\n{section}:{lines}"


def hook(name, events, weight=0, image="task:1", policy="before-hook-creation"):
    pod = {"restartPolicy": "Never", "containers": [{"name": "task", "image": image}]}
    job = manifest("batch/v1", "Job", name, spec={"backoffLimit": 0, "template": {"spec": pod}})
    marks = {"helm.sh/hook": events, "helm.sh/hook-weight": str(weight), "helm.sh/hook-delete-policy": policy}
    job["metadata"]["annotations"] = marks
    return documents(job)


def texts_of(live):
    return {key: base64.b64decode(text).decode() for key, text in live["data"].items()}


def test_values_capabilities_definitions_and_keep(berm, ns, kube):
    group = f"{ns.name}.example.com"
    kept = claim("data")
    kept["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
    settings = template(
        "ConfigMap",
        "{{ .Release.Name }}",
        values="'{{ .Values.count }} {{ .Values.image.name }} {{ .Values.image.tag }} {{ .Values.mode }}'",
        cluster="'{{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has \"apps/v1/Deployment\" }}'",
    )
    widget = documents(manifest(f"{group}/v1", "Widget", "one", spec={"size": 1}))
    berm.write(chart(values="count: 1\nmode: a\nimage: {name: web, tag: v1}", a=settings, b=documents(kept), c=widget))
    berm.write({"crds/widget.yaml": documents(definition(group, size="integer")), "prod.yaml": "mode: prod"})
    options = ("-var=count=3", "-var=image.tag=v2", "-var-file=prod.yaml", "-stack=eu")

    assert "(at templates/a.yaml:1)" in berm.apply(*options).stdout
    assert ns.get("configmaps", "eu")["data"] == {"values": "3 web v2 prod", "cluster": "34 true"}
    berm.write({"terraform.tfstate.backup": " " * (6 << 20)})
    berm.plan("-detailed-exitcode", *options)
    berm.destroy(*options)
    assert (ns.names("configmaps"), ns.names("persistentvolumeclaims")) == ([], ["data"])
    assert kube.request("GET", f"/apis/{group}/v1/widgets")[1]["items"] == []


def test_generated_and_looked_up_values_do_not_rotate(berm, ns):
    looked_up = '{{ $old := lookup "v1" "Secret" .Release.Namespace "b" }}' + template(
        "Secret",
        "b",
        password="{{ if $old }}{{ $old.data.password | b64dec }}{{ else }}first{{ randAlpha 9 }}{{ end }}",
    )
    generated = template("Secret", "a", password="x{{ randAlphaNum 20 }}", url="u:{{ randAlpha 9 }}@{{ .Values.host }}")
    found = template("ConfigMap", "c", found='\'{{ empty (lookup "v1" "Secret" .Release.Namespace "b") | not }}\'')
    berm.write(chart(values="host: one", a=generated + "\n  host: {{ .Values.host }}", b=looked_up, c=found))
    berm.plan("-out=saved")
    berm("apply", "saved")
    first = {name: texts_of(ns.get("secrets", name)) for name in "ab"}

    applied = berm.apply("-var=host=two")
    assert "data.url is partly generated" in applied.stdout + applied.stderr
    assert texts_of(ns.get("secrets", "a")) == first["a"] | {"host": "two"}
    assert texts_of(ns.get("secrets", "b")) == first["b"]
    assert ns.get("configmaps", "c")["data"] == {"found": "true"}
    berm.plan("-detailed-exitcode", "-var=host=two")


def test_the_checksum_of_a_password_that_is_looked_up_replaces_no_pods(berm, ns):
    key = """{{ $old := lookup "v1" "Secret" .Release.Namespace "key" }}
    {{- if and .Release.IsUpgrade (not $old) }}{{ fail "Give the password" }}{{ end -}}
    """ + template(
        "Secret", "key", a="x{{ if $old }}{{ $old.data.a | b64dec | substr 1 99 }}{{ else }}{{ randAlpha 9 }}{{ end }}"
    )
    web = deployment(replicas=0)
    checksum = "{{ include (print .Template.BasePath `/key.yaml`) . | sha256sum }}"
    web["spec"]["template"]["metadata"]["annotations"] = {"sum": checksum, "mode": "{{ .Values.mode }}"}
    berm.write(chart(values="mode: a", key=key, web=documents(web)))
    berm.apply()
    first = ns.get("secrets", "key")["data"]
    berm.plan("-detailed-exitcode")
    berm.apply("-var=mode=b")
    assert (ns.get("secrets", "key")["data"], ns.get("deployments", "web")["metadata"]["generation"]) == (first, 2)


def test_hooks(berm, ns):
    def versions():
        found = [*ns.get("jobs")["items"], *ns.get("configmaps")["items"]]
        created = {each["metadata"]["name"]: int(each["metadata"]["resourceVersion"]) for each in found}
        return {name: created[name] for name in sorted(created, key=created.get) if name != "kube-root-ca.crt"}

    hooks = {
        "a": hook("second", "pre-install,pre-upgrade", 5, "{{ .Values.task }}"),
        "b": hook("first", "pre-install", -5),
        "c": hook("after", "post-install"),
        "d": hook("farewell", "pre-delete"),
        "e": hook("spent", "post-upgrade", policy="hook-succeeded"),
        "f": hook("never", "test"),
    }
    settings = template("ConfigMap", "settings", mode="{{ .Values.mode }}")
    berm.write(chart(values="mode: a\ntask: task:1", settings=settings, **hooks))
    berm.apply()
    installed = versions()
    assert list(installed) == ["first", "second", "settings", "after"]
    berm.plan("-detailed-exitcode")

    assert "exit code 1" in berm.apply("-var=mode=b", "-var=task=crash:1", status=1).stderr
    assert ns.get("configmaps", "settings")["data"] == {"mode": "a"}
    berm.apply("-var=mode=b")
    assert list(versions()) == ["first", "after", "second", "settings"]
    berm.destroy()
    assert list(versions()) == ["first", "after", "second", "farewell"]


def test_a_hook_that_leaves_the_chart_does_not_run(berm, ns):
    berm.write(chart(settings=template("ConfigMap", "settings", a="b"), wipe=hook("wipe", "pre-delete")))
    berm.apply()
    (berm.directory / "templates/wipe.yaml").unlink()
    berm.apply()
    assert ns.names("jobs") == []
    assert berm("state", "list").stdout == 'k8s_object.all["ConfigMap/settings"]\nk8s_release.this["shop"]\n'


def test_a_renamed_module_runs_no_delete_hook_and_a_destroy_runs_it_in_place(berm, ns):
    berm.write(chart("app/", settings=template("ConfigMap", "settings", a="b"), wipe=hook("wipe", "pre-delete")))
    for name in ("old", "new"):
        berm.write(f'module "{name}" {{ source = "./app" }}')
        berm.apply()
    assert (ns.names("jobs"), ns.names("configmaps")) == ([], ["settings"])
    berm.destroy("-namespace=default")
    assert (ns.names("jobs"), ns.names("configmaps"), ns.names("secrets")) == (["wipe"], [], [])


def test_a_kustomization_may_inflate_a_chart(berm, ns):
    berm.write(chart("base/charts/shop/", key=template("Secret", "key", password="x{{ randAlphaNum 20 }}")))
    berm.write({"base/kustomization.yaml": "helmCharts: [{name: shop}]", "kustomization.yaml": "resources: [base]"})
    berm.apply()
    assert ns.names("secrets") == ["key"]
    berm.plan("-detailed-exitcode")


def test_takes_over_a_release(berm, ns, helm):
    password = template("Secret", "key", password="x{{ randAlphaNum 20 }}")
    berm.write(chart(web=documents(deployment()), key=password, setup=hook("setup", "pre-install,pre-upgrade")))
    helm("install", "live", ".")
    before = ns.get("deployments", "web"), ns.get("secrets", "key")["data"], ns.get("jobs", "setup")["metadata"]["uid"]

    assert "-stack=live" in berm.plan(status=1).stderr
    assert "3 imported" in berm.apply("-stack=live").stdout
    after = ns.get("deployments", "web")
    assert (after["metadata"]["generation"], container_of(after)) == (1, container_of(before[0]))
    assert (ns.get("secrets", "key")["data"], ns.get("jobs", "setup")["metadata"]["uid"]) == before[1:]
    berm.plan("-detailed-exitcode", "-stack=live")

    berm.write({"templates/web.yaml": documents(deployment("web:2"))})
    helm("upgrade", "live", ".", "--no-hooks")
    assert container_of(ns.get("deployments", "web"))["image"] == "web:2"


RELEASE = "'{{ .Release.Revision }} {{ .Release.IsInstall }} {{ .Release.IsUpgrade }}'"


def history(helm, release):
    return [(each["status"], each["description"]) for each in helm.json("history", release, "--output=json")]


def test_revisions_are_helms_and_helm_can_take_the_release_back(berm, ns, helm):
    def seen():
        return ns.get("configmaps", "settings")["data"]["release"], ns.get("configmaps", "inner")["data"]["release"]

    settings = template("ConfigMap", "settings", release=RELEASE, mode="{{ .Values.mode }}-{{ .Values.image.tag }}")
    password = template("Secret", "key", password="x{{ randAlphaNum 20 }}")
    migration = hook("migrate-{{ .Release.Revision }}", "pre-upgrade")
    berm.write(chart(values="mode: a\nimage: {tag: v1}", settings=settings, key=password, migration=migration))
    berm.write(chart("charts/inner/", "inner", a=template("ConfigMap", "inner", release=RELEASE)))
    berm.apply()
    key = ns.get("secrets", "key")["data"]
    assert (seen(), ns.names("jobs")) == (("1 true false",) * 2, [])
    berm.plan("-detailed-exitcode")

    changed = ("-var=mode=b", "-var=image.tag=v2")
    berm.apply(*changed)
    assert (seen(), ns.names("jobs")) == (("2 false true",) * 2, ["migrate-2"])
    berm.plan("-detailed-exitcode", *changed)
    assert helm.json("get", "values", "shop", "--output=json") == {"mode": "b", "image": {"tag": "v2"}}

    berm("rollback", "-auto-approve")
    assert history(helm, "shop")[1:] == [("superseded", "Upgrade complete"), ("deployed", "Rollback to 1")]
    assert seen()[0] == "1 true false"
    berm.plan("-detailed-exitcode")

    helm("rollback", "shop", "2")
    assert (ns.get("configmaps", "settings")["data"]["mode"], ns.get("secrets", "key")["data"]) == ("b-v2", key)
    berm.plan("-detailed-exitcode", *changed)
    (berm.directory / "templates/key.yaml").unlink()
    helm("upgrade", "shop", ".", "--set=mode=c")
    assert (seen()[0], ns.get("secrets", "key")) == ("5 false true", None)
    helm("uninstall", "shop")
    assert (ns.names("configmaps"), ns.names("secrets")) == ([], [])


def test_a_timestamp_replaces_the_pods_at_an_upgrade_and_only_then(berm, ns):
    def stamp():
        return ns.get("deployments", "web")["spec"]["template"]["metadata"]["annotations"]["at"]

    web = deployment(replicas=0)
    web["spec"]["template"]["metadata"]["annotations"] = {"at": "{{ now | unixEpoch }}"}
    berm.write(chart(values="mode: a", web=documents(web), a=template("ConfigMap", "a", mode="{{ .Values.mode }}")))
    berm.apply()
    first = stamp()
    berm.plan("-detailed-exitcode")
    berm.apply("-var=mode=b")
    assert stamp() > first


def test_a_takeover_that_changes_the_release_is_an_upgrade(berm, ns, helm):
    settings = template("ConfigMap", "settings", release=RELEASE, mode="{{ .Values.mode }}")
    old = f"{{{{ if .Values.old }}}}\n{template('ConfigMap', 'old', a='b')}\n{{{{ end }}}}"
    helm.write(chart("source/", values="mode: a", settings=settings, old=old, job=hook("migrate", "post-upgrade")))
    helm("package", "source")
    helm("install", "shop", "source", "--set=old=true")
    applied = berm.apply("-var=mode=b")
    assert "Helm installed ConfigMap/old" in applied.stdout + applied.stderr
    assert (ns.get("configmaps", "settings")["data"]["release"], ns.names("jobs")) == ("2 false true", ["migrate"])
    berm.destroy("-var=mode=b")
    assert ns.names("secrets") == []


def test_a_plan_that_helm_has_overtaken_changes_nothing(berm, ns, helm):
    settings = template("ConfigMap", "settings", mode="{{ .Values.mode }}")
    berm.write(chart(values="mode: a", settings=settings, job=hook("migrate", "pre-upgrade")))
    berm.apply()
    berm.plan("-var=mode=b", "-out=saved")
    helm("upgrade", "shop", ".", "--set=mode=hotfix", "--no-hooks")
    assert "got another revision after the plan" in berm("apply", "saved", status=1).stderr
    assert (ns.get("configmaps", "settings")["data"], ns.names("jobs")) == ({"mode": "hotfix"}, [])
    assert len(history(helm, "shop")) == 2


def test_a_namesake_release_is_not_destroyed(berm, ns, helm):
    berm.write(chart(settings=template("ConfigMap", "settings", a="b"), wipe=hook("wipe", "pre-delete")))
    berm.apply()
    helm("uninstall", "shop", "--no-hooks")
    helm("install", "shop", ".")
    berm.destroy()
    assert (ns.names("configmaps"), ns.names("jobs")) == (["settings"], [])
    assert history(helm, "shop") == [("deployed", "Install complete")]


def test_a_release_stays_berms_when_helm_upgrades_it_or_its_record_is_lost(berm, ns, helm):
    settings = template("ConfigMap", "settings", mode="{{ .Values.mode }}")
    berm.write(chart(values="mode: a", a=settings, b=hook("seed", "pre-install"), c=hook("wipe", "pre-delete")))
    berm.apply()
    berm.apply("-var=mode=b")
    ns.kubectl("delete", "secrets,jobs", "--all")
    berm.apply()
    assert ns.names("jobs") == []
    helm("upgrade", "shop", ".", "--set=mode=c")
    berm.destroy()
    assert (ns.names("configmaps"), ns.names("secrets"), ns.names("jobs")) == ([], [], ["wipe"])


def test_a_plan_with_generated_values_can_be_approved(berm, ns):
    def approve_and_apply():
        manual = ("reconcile", "-once", "-approval=manual", "-listen=off")
        held = berm(*manual, status=2)
        berm("reconcile", "approve", re.search(r"to approve is (\w+)", held.stdout + held.stderr)[1])
        berm(*manual)
        live = ns.get("deployments", "web")["spec"]["template"]["metadata"]["annotations"]
        return texts_of(ns.get("secrets", "key")), live["roll"]

    web = deployment(replicas=0)
    web["spec"]["template"]["metadata"]["annotations"] = {"roll": "{{ randAlpha 9 }}"}
    key, job = template("Secret", "key", a="x{{ randAlpha 9 }}"), hook("a{{ randNumeric 9 }}", "pre-install")
    berm.write(chart(key=key, web=documents(web), job=job))
    first = approve_and_apply()
    berm.write({"templates/key.yaml": key + "\n  b: x{{ randAlpha 9 }}"})
    second = approve_and_apply()
    assert (second[0]["a"], len(second[0]["b"]), len(ns.names("jobs"))) == (first[0]["a"], 10, 1)
    assert second[1] != first[1]


@pytest.mark.parametrize("mode", ['"b"', "terraform_data.mode.output"])
def test_a_replacement_keeps_generated_values_unless_it_was_asked_for(berm, ns, mode):
    def configure(value):
        berm.write(f'module "app" {{\nsource = "./app"\nmode = {value}\n}}')

    key = template("Secret", "key", password="x{{ randAlpha 20 }}", mode="{{ .Values.mode }}")
    berm.write(chart("app/", values="mode: a", key=f"{key}\nimmutable: true"))
    configure('"a"')
    berm.apply()
    first = texts_of(ns.get("secrets", "key"))
    berm.write({"mode.tf": 'resource "terraform_data" "mode" { input = "b" }'})
    configure(mode)
    replace = '-replace=module.app.k8s_object.all["Secret/key"]'
    berm.plan("-out=saved", *[replace] * (mode != '"b"'))
    berm("apply", "saved")
    assert texts_of(ns.get("secrets", "key")) == first | {"mode": "b"}
    berm.apply(replace)
    assert texts_of(ns.get("secrets", "key"))["password"] != first["password"]


def test_a_takeover_that_was_rolled_back_leaves_no_delete_hook_behind(berm, ns, helm):
    hooks = {"a": hook("migrate", "post-upgrade", image="crash:1"), "b": hook("wipe", "pre-delete,post-delete")}
    berm.write(chart(values="mode: a", settings=template("ConfigMap", "settings", mode="{{ .Values.mode }}"), **hooks))
    helm("install", "shop", ".")
    berm.apply("-var=mode=b", status=1)
    berm.destroy()
    assert (ns.get("configmaps", "settings")["data"], ns.names("jobs")) == ({"mode": "a"}, ["migrate"])

    berm.apply()
    for address in ("k8s_delete_hooks.pre", "k8s_release.this"):
        assert "cannot be replaced" in berm.plan(f'-replace={address}["shop"]', status=1).stderr


def test_a_hook_that_a_crash_cut_off_runs_again(berm, ns):
    berm.write(chart(values="task: missing:1", job=hook("seed", "pre-install", image="{{ .Values.task }}")))
    process = berm.start("apply", "-auto-approve")
    try:
        ns.kubectl("wait", "--for=create", "job/seed", "--timeout=60s")
    finally:
        kill_group(process)
    berm.apply("-var=task=task:1")
    assert ns.get("jobs", "seed")["status"]["succeeded"] == 1


def test_a_forgotten_stack_flag_replaces_nothing(berm, ns):
    berm.write(chart(a=template("ConfigMap", "{{ .Release.Name }}", a="b")))
    berm.apply("-stack=live")
    assert "-stack=live to keep" in berm.apply(status=1).stderr
    assert "2 to add, 0 to change, 2 to destroy" in berm.plan("-stack=shop").stdout
    berm.destroy()
    assert ns.names("configmaps") == []


def test_a_sensitive_value_in_a_saved_release_record_needs_a_decision(berm, ns):
    del berm.env["BERM_SECRETS"]
    berm.write(chart("app/", values="unused: ''", a=template("ConfigMap", "a", a="b")))
    berm.write('module "app" {\nsource = "./app"\nunused = sensitive(upper("a-token"))\n}')
    assert "k8s_release" in berm.plan("-out=saved", status=1).stderr


QUEUE = """
resource "terraform_data" "queue" { input = "https://queue/1" }
variable "token" {
  default   = "a-secret-token"
  sensitive = true
}
module "app" {
  source = "./app"
  url    = terraform_data.queue.output
  token  = var.token
}
output "name" { value = module.app.objects[keys(module.app.objects)[0]].metadata.name }
"""


def test_module_with_unknown_and_sensitive_arguments(berm, ns):
    data = {"url": "{{ .Values.url }}", "sum": "s{{ sha1sum .Values.url }}", "token": "{{ b64enc .Values.token }}"}
    files = chart("app/", values="url: ''\ntoken: ''", a=template("ConfigMap", "settings", fixed="plain", **data))
    berm.write({"main.tf": QUEUE, **files})
    shown = " ".join(berm.plan("-out=saved").stdout.split())
    assert (
        'fixed = "plain" + sum = (known after apply) + token = (sensitive value) + url = (known after apply)' in shown
    )
    assert "url: (known after apply)" in berm("synth").stdout
    berm("apply", "saved")
    live = ns.get("configmaps", "settings")["data"]
    assert (live["url"], base64.b64decode(live["token"])) == ("https://queue/1", b"a-secret-token")
    assert berm.outputs() == {"name": "settings"}
    berm.plan("-detailed-exitcode")


@pytest.mark.parametrize(
    ("name", "value", "status", "message"),
    [
        ("n{{ sha1sum .Values.url }}", "x", 0, "deferred"),
        ("fixed", '{{ if hasPrefix "https" .Values.url }}tls{{ else }}plain{{ end }}', 1, "differs in manifest.data.a"),
    ],
)
def test_what_cannot_be_foreseen(berm, ns, name, value, status, message):
    berm.write({"main.tf": QUEUE, **chart("app/", values="url: ''\ntoken: ''", a=template("ConfigMap", name, a=value))})
    applied = berm.apply(status=status)
    assert message in applied.stdout + applied.stderr
    assert len(ns.names("configmaps")) == 1 - status


@pytest.fixture
def repository(tmp_path, helm):
    """Serves one packed chart, as a chart repository and as an OCI registry."""
    served = tmp_path / "served"
    helm.write(
        chart("base/", "base", "text: default", a=template("ConfigMap", "{{ .Release.Name }}", a="{{ .Values.text }}"))
    )
    helm("package", "base", "--destination=served")
    kinds = {
        "config": "application/vnd.cncf.helm.config.v1+json",
        "layer": "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
    }
    contents = {"config": b'{"name": "base", "version": "1.0.0"}', "layer": (served / "base-1.0.0.tgz").read_bytes()}

    def stored(folder, content):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        (served / "v2/base" / folder).mkdir(parents=True, exist_ok=True)
        (served / "v2/base" / folder / digest).write_bytes(content)
        return {"digest": digest, "size": len(content)}

    parts = {name: stored("blobs", contents[name]) | {"mediaType": kinds[name]} for name in kinds}
    described = json.dumps({"schemaVersion": 2, "config": parts["config"], "layers": [parts["layer"]]}).encode()
    digest = stored("manifests", described)["digest"]
    (served / "v2/base/manifests/1.0.0").write_bytes(described)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def guess_type(self, path):
            return "application/vnd.oci.image.manifest.v1+json" if "/manifests/" in path else "application/octet-stream"

        def end_headers(self):
            if "/manifests/" in self.path:
                self.send_header("Docker-Content-Digest", digest)
            super().end_headers()

    with http.server.ThreadingHTTPServer((LOOPBACK, 0), functools.partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        address = f"{LOOPBACK}:{server.server_port}"
        helm("repo", "index", "served", f"--url=http://{address}")
        yield address
        server.shutdown()


def test_archives_repositories_and_dependencies(berm, ns, repository):
    sources = {
        "archive": 'source = "./served/base-1.0.0.tgz"\ntext = "a"',
        "repository": f'source = "helm::http://{repository}/base"\nversion = "1.0.0"\ntext = "b"',
        "oci": f'source = "helm::oci://{repository}/base"\nversion = "1.0.0"\ntext = "c"',
        "umbrella": 'source = "./umbrella"\nvalues = { base = { text = "d" } }',
    }
    needs = f"dependencies: [{{name: base, version: 1.0.0, repository: 'http://{repository}'}}]"
    berm.write(chart("umbrella/", more=needs))
    berm.write("".join(f'module "{name}" {{\n{text}\nrelease_name = "{name}"\n}}\n' for name, text in sources.items()))
    berm.init()
    berm.plan("-out=saved")
    berm("apply", "saved")
    assert [ns.get("configmaps", name)["data"]["a"] for name in sources] == list("abcd")
