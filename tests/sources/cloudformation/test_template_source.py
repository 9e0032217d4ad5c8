"""Loading and rendering, which need no account."""

import json
from contextlib import nullcontext

import pytest

from berm.aws.documents import Document
from berm.diagnostics import BermError, SourceFile
from berm.model.host import Host
from berm.sources.cloudformation.parameters import checked, read_file
from berm.sources.cloudformation.rendering import Renderer
from berm.sources.cloudformation.samconfig import read_samconfig
from berm.sources.cloudformation.template import Template
from berm.sources.table import Site, load_other
from berm.sources.terraform.files import Files
from berm.values.core import SENSITIVE, Object
from berm.values.marks import mark
from berm.values.types import STRING

TOPIC = "Resources:\n  Topic:\n    Type: AWS::SNS::Topic\n"
NESTING = "Resources:\n  N:\n    Type: AWS::CloudFormation::Stack\n    Properties: {TemplateURL: %s}\n"
SAM = """\
Transform: AWS::Serverless-2016-10-31
Parameters:
  Alias: {Type: String}
Globals:
  Function: {CodeUri: src, Runtime: python3.14, Handler: a.b}
Resources:
  Web:
    Type: AWS::Serverless::Function
    Properties:
      AutoPublishAlias: !Ref Alias
      Events:
        Get: {Type: Api, Properties: {Path: /, Method: get}}
"""


@pytest.fixture
def site(tmp_path, lab):
    def make(files, workspace="default", **selections):
        root = tmp_path / "my_app"
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        cache = lab.scratch / "berm-cache"
        host = Host(root=root, environment={}, cache=cache, selections=selections, workspace=workspace)
        return Site(path=".", names=Files(root).names("."), is_root=True, host=host, files=Files(root))

    return make


def load(site):
    return load_other(".", site.names, is_root=True, host=site.host, files=site.files)


@pytest.mark.parametrize(
    ("files", "selections", "read"),
    [
        ({"a.yaml": TOPIC, "params.json": "[]"}, {}, ["a.yaml"]),
        ({"flow.yaml": "{Resources: {Topic: {Type: AWS::SNS::Topic}}}"}, {}, ["flow.yaml"]),
        ({"a.yaml": TOPIC, "template.yml": TOPIC}, {}, ["template.yml"]),
        ({"a.yaml": TOPIC, "b.yaml": NESTING % "./a.yaml"}, {}, ["a.yaml", "b.yaml"]),
        ({"a.yaml": TOPIC, "b.yaml": TOPIC}, {"template": "a.yaml"}, ["a.yaml"]),
    ],
)
def test_finds_the_template(site, files, selections, read):
    assert sorted(load(site(files, **selections)).files) == read


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.yaml": TOPIC, "b.yaml": TOPIC}, "Choose one with -template=FILE"),
        ({"template.yaml": NESTING % "template.yaml"}, "template.yaml:4: Templates nest each other"),
        ({"a.yaml": NESTING % "gone.yaml"}, "a.yaml:4: File not found"),
        ({"a.yaml": "Resources:\n  A:\n    Type: !Rain::Module m.yaml"}, "a.yaml:3: Rain::Module is not supported"),
        ({"a.yaml": "AWSTemplateFormatVersion: x"}, "needs a Resources section"),
        ({"cdk.json": '{"app": "echo broken; exit 3"}'}, "It exited with 3:\nbroken"),
        ({"cdk.json": '{"app": "true"}'}, "wrote no assembly"),
        ({"cdk.json": '{"app": "out"}', "out/manifest.json": '{"missing": [{"key": "vpc"}]}'}, "needs lookups"),
        ({"cdk.json": '{"app": "out"}', "out/manifest.json": '{"artifacts": 1}'}, "Invalid cloud assembly"),
    ],
)
def test_refuses(site, files, message):
    with pytest.raises(BermError) as failure:
        load(site(files))
    assert message in str(failure.value)


def test_the_stacks_name_and_defaults(site):
    def defaults(*arguments, **selections):
        return {name: each.default for name, each in load(site(*arguments, **selections)).variables.items()}

    files = {"a.yaml": "Parameters: {Size: {Type: Number, Default: 1}}\n" + TOPIC}
    assert defaults(files)["stack_name"] == "my-app"
    assert defaults(files, "prod")["stack_name"] == "my-app-prod"
    files["samconfig.toml"] = '[default.deploy.parameters]\nstack_name = "old"\nparameter_overrides = \'Size="2"\''
    assert (defaults(files)["stack_name"], defaults(files)["Size"]) == ("old", "2")
    assert defaults(files, stack="chosen")["stack_name"] == "chosen"


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("p.json", '[{"ParameterKey": "A", "ParameterValue": "1"}]', {"A": "1"}),
        ("p.json", '["A=x=y"]', {"A": "x=y"}),
        ("p.json", '{"Parameters": {"A": 1}, "Tags": {"t": "v"}}', {"A": "1", "stack_tags": {"t": "v"}}),
        ("p.yaml", "template-file-path: t.yaml\nparameters: {A: [x, z]}", {"A": "x,z"}),
        ("p.yaml", "A: true", {"A": "true"}),
        ("p.json", '{"A": 1}', None),
    ],
)
def test_parameter_files(name, text, values):
    assert read_file(SourceFile(name, text)) == values


def render(template, site, **parameters):
    return Renderer(template, site.host).render(Object(parameters), "us-east-1", STRING.null)


def test_sam_results_are_traced_and_hold_no_secret(site):
    place = site({"template.yaml": SAM, "src/a.py": ""})
    template = Template(place, "template.yaml")
    resources = json.loads(render(template, place, Alias="live")["template"])["Resources"]
    assert {"WebAliaslive", "ServerlessRestApi", "WebGetPermissionProd"} < resources.keys()
    assert {template.origin(name, ()).remarks for name in resources if name != "Web"} == {("generated by Web",)}
    assert "BermMaker" not in str(resources)

    assert render(template, place, Alias=STRING.unknown)["template"] == STRING.unknown
    left_to_the_service = render(template, place, Alias=mark("hidden", SENSITIVE))["template"]
    assert "hidden" not in left_to_the_service and "AWS::Serverless-2016-10-31" in left_to_the_service


def test_local_includes_are_expanded(site):
    include = "    Properties:\n      Fn::Transform: {Name: AWS::Include, Parameters: {Location: more.yaml}}\n"
    place = site({"t.yaml": TOPIC + include + "      TopicName: !Rain::Embed name.txt", "more.yaml": "DisplayName: d"})
    site({"name.txt": "n"})
    assert Template(place, "t.yaml").data["Resources"]["Topic"]["Properties"] == {"TopicName": "n", "DisplayName": "d"}


def test_validate_has_all_of_cfn_lints_errors_and_synth_stops_for_fewer(berm):
    text = "Parameters:\n  A: {Type: String}\n" + TOPIC + "    Properties: {FifoTopic: perhaps, DisplayName: !Ref A}\n"
    berm.write({"t.yaml": text, "p.json": '["A=1"]'})
    (problem,) = json.loads(berm("validate", "-json", status=1).stdout)["diagnostics"]
    assert (problem["range"]["start"]["line"], problem["detail"][-16:]) == (6, "(cfn-lint E3012)")
    assert berm("synth", "-var-file=p.json").stdout == f"# cloudformation_stack.this\n{text}"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.yaml", "Version: 1.10\nAccount: 012345670123\nMode: on\nEmpty:\n"),
        ("p.json", '{"Parameters": {"Version": 1.10, "Account": "012345670123", "Mode": "on", "Empty": null}}'),
    ],
)
def test_parameter_values_stay_as_they_are_written(name, text):
    assert read_file(SourceFile(name, text)) == {
        "Version": "1.10",
        "Account": "012345670123",
        "Mode": "on",
        "Empty": "",
    }


def test_samconfig_in_yaml(site):
    settings = "default:\n  deploy:\n    parameters:\n      profile: prod\n      parameter_overrides: [A=1, B: 1.10]\n"
    found = read_samconfig(site({"samconfig.yaml": settings}))
    assert found == {"profile": "prod", "parameter_overrides": {"A": "1", "B": "1.10"}}


def test_nesting_that_multiplies_is_refused(site):
    def nesting(level):
        stack = {"Type": "AWS::CloudFormation::Stack", "Properties": {"TemplateURL": f"{level + 1}.json"}}
        return json.dumps({"Resources": {f"N{number}": stack for number in range(10)}})

    files = {f"{level}.json": nesting(level) for level in range(9)} | {"9.json": '{"Resources": {"A": {}}}'}
    with pytest.raises(BermError, match="Too many nested stacks"):
        Template(site(files), "0.json")


def test_a_template_over_the_services_limit_is_refused_before_it_is_checked(site):
    with pytest.raises(BermError, match="Template too large"):
        Template(site({"t.yaml": f"{TOPIC}Description: {'x' * 1_000_000}\n"}), "t.yaml")


@pytest.mark.parametrize(("text", "fits"), [("-1.5e3", True), ("2, .5", True), ("nan", False), ("1_0", False)])
def test_numbers(text, fits):
    document = Document(SourceFile("t.yaml", "Parameters: {Sizes: {Type: List<Number>}}"))
    with nullcontext() if fits else pytest.raises(BermError, match="must be a number"):
        assert checked(document, {"Sizes": text}) == {"Sizes": text}
