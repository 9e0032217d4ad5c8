"""The template library against Go's own engine, as Helm's `tpl` runs it, on what public packages use."""

import json
import subprocess

import yaml

from berm.diagnostics import SourceFile, Span
from berm.sources.runbooks.templates import render

CONTEXT = {"Name": "db", "Params": {"N": "3", "ON": "true", "EMPTY": "", "B": "aGk=", "LIST": ["a", {"b": "c"}]}}
TEMPLATES = [
    '{{ if eq .Params.ON "true" }}on{{ else if ne .Params.N "1" }}many{{ else }}off{{ end }}',
    "a  {{- /* note */ -}}\n  b {{ if or .Params.EMPTY (and .Params.ON .Params.N) }}c{{ end }}",
    "{{ range $i, $v := until (int .Params.N) }}{{ if $i }},{{ end }}{{ $.Name }}-{{ $v }}{{ end }}",
    "{{ range untilStep 1 (int (add .Params.N 1)) 1 }}{{ . }};{{ end }}",
    "{{ mul .Params.N 2 }} {{ div 7 .Params.N }} {{ sub .Params.N 5 }} {{ min .Params.N 2 }} {{ max 1 .Params.N }}",
    "{{ $n := 1 }}{{ if lt (int .Params.N) 4 }}{{ $n = 2 }}{{ end }}{{ $n }} {{ gt 2 1 }}",
    "{{ index (list 1 2) 1 }} {{ b64dec .Params.B | quote }} {{ .Params.LIST }} {{ .Params.EMPTY | default 1.5 }}",
    "x:\n{{ toYaml .Params.LIST | trim | indent 2 }}",
]


def rendered(template):
    return render(template, Span(SourceFile("t", template), 0, 0), CONTEXT, secrets=())


def test_same_as_go(lab, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: t\nversion: 1.0.0\n")
    (tmp_path / "values.yaml").write_text(json.dumps({"context": CONTEXT, "texts": TEMPLATES}))
    each = "{{ range .Values.texts }}\n- {{ tpl . $.Values.context | toJson }}{{ end }}"
    (tmp_path / "templates/all.yaml").write_text(f"results:{each}")
    printed = subprocess.check_output([lab.program("helm"), "template", tmp_path], env=lab.environment())
    assert list(map(rendered, TEMPLATES)) == yaml.safe_load(printed)["results"]


def test_to_yaml_keeps_its_final_newline():
    assert rendered("{{ toYaml .Name }}{{ toYaml .Params.LIST }}") == "db\n- a\n- b: c\n"
