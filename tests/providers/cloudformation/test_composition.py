"""Nested stacks, large templates, secrets, unknown inputs, and several stacks in one plan."""

import json

PARENT = """\
Parameters:
  Name: {Type: String}
  Password: {Type: String, NoEcho: true}
Resources:
  Inner:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: inner.yaml
      Parameters: {Name: !Ref Name}
  Login:
    Type: AWS::SSM::Parameter
    Properties: {Type: String, Name: login, Value: !Sub "admin:${Password}"}
Outputs:
  Login: {Value: !Sub "admin:${Password}"}
"""
INNER = """\
Parameters:
  Name: {Type: String}
Resources:
  Store:
    Type: AWS::S3::Bucket
    Properties: {BucketName: !Ref Name}
"""
THROUGH_A_RESOURCE = """\
Parameters:
  Token: {Type: String}
Resources:
  News: {Type: AWS::SNS::Topic, Properties: {TopicName: !Ref Token}}
Outputs:
  Name: {Value: !GetAtt News.TopicName}
"""
CALLER = """
variable "name" { default = "first" }
resource "terraform_data" "name" { input = var.name }
module "stack" {
  source   = "./stack"
  Name     = terraform_data.name.output
  Password = "hunter2-hunter2"
}
output "login" {
  value     = module.stack.Login
  sensitive = true
}
"""


def test_a_large_nested_template_with_a_secret_and_an_unknown_input(berm, scripted_moto, stacks):
    berm.write({"main.tf": CALLER, "stack/outer.yaml": PARENT + "Metadata: {Pad: " + "x" * 52_000 + "}\n"})
    berm.write({"stack/inner.yaml": INNER})
    berm.init()
    assert "secret_parameters" in berm.apply(status=1).stderr
    berm.env["BERM_SECRETS"] = "plaintext"
    created = berm.apply()
    assert "# Inner/Store will be created\n      # (at stack/inner.yaml:4)" in created.stdout
    assert "TemplateURL" in scripted_moto.calls("CreateChangeSet")[0]["parameters"]
    assert berm.outputs() == {"login": "admin:hunter2-hunter2"}

    refused = berm.apply("-var=name=second", status=1)
    assert "Inner/Store in module.stack.cloudformation_stack.this" in refused.stderr
    destroyed = berm.destroy()
    assert "# Inner/Store will be destroyed" in destroyed.stdout
    assert "hunter2" not in created.stdout + refused.stdout + destroyed.stdout
    assert stacks() == {}


def test_a_secret_stays_one_in_an_adopted_stack(berm, scripted_moto):
    template = THROUGH_A_RESOURCE
    caller = 'module "stack" {\n source = "./stack"\n Token = sensitive("hunter2")\n}\n'
    caller += 'resource "terraform_data" "name" { input = module.stack.Name }\n'
    berm.write({"main.tf": caller, "stack/template.yaml": template})
    given = [{"ParameterKey": "Token", "ParameterValue": "hunter2"}]
    scripted_moto.client("cloudformation").create_stack(StackName="stack", TemplateBody=template, Parameters=given)
    berm.env["BERM_SECRETS"] = "plaintext"
    berm.init()
    adopted = berm.apply().stdout
    assert "1 imported" in adopted
    assert "hunter2" not in adopted + berm.destroy().stdout


def test_an_output_that_repeats_a_secret_is_one(berm, scripted_moto):
    berm.write({"template.yaml": THROUGH_A_RESOURCE.replace("String", "String, NoEcho: true")})
    berm.env |= {"BERM_SECRETS": "plaintext", "TF_VAR_Token": "hunter2"}
    assert "hunter2" not in berm.apply().stdout + berm.plan("-detailed-exitcode").stdout + berm("output").stdout
    assert berm.outputs() == {"Name": "hunter2"}


def test_two_stacks_of_one_name_are_refused_before_any_change(berm, scripted_moto, stacks):
    caller = """
    variable "region" { default = "us-east-1" }
    resource "terraform_data" "first" { input = "late" }
    module "stack" {
      source       = "./stack"
      count        = 2
      stack_region = count.index == 0 ? null : var.region
    }
    module "late" {
      source     = "./stack"
      stack_name = terraform_data.first.output
    }
    """
    berm.write({"main.tf": caller, "stack/template.yaml": "Resources:\n  News: {Type: AWS::SNS::Topic}\n"})
    berm.init()
    refused = berm.apply(status=1)
    assert "module.stack[0].cloudformation_stack.this has the same name" in " ".join(refused.stderr.split())
    assert "Creating..." not in refused.stdout
    berm.apply("-var=region=eu-west-1")
    assert sorted(stacks()) == ["late", "stack"]


def assembly(dependencies):
    """Stacks of one topic each. The first also has a file asset."""
    artifacts, files = {"assets": {"type": "cdk:asset-manifest", "properties": {"file": "assets.json"}}}, {}
    for name, after in dependencies.items():
        properties = {"templateFile": f"{name}.json"}
        artifacts[name] = {"type": "aws:cloudformation:stack", "properties": properties, "dependencies": after}
        files[f"{name}.json"] = json.dumps({"Resources": {"Topic": {"Type": "AWS::SNS::Topic"}}})
    place = {"bucketName": "cdk-hnb659fds-assets-${AWS::AccountId}-${AWS::Region}", "objectKey": "code.zip"}
    place["assumeRoleArn"] = "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/publisher"
    asset = {"source": {"path": "asset.1", "packaging": "zip"}, "destinations": {"here": place}}
    files |= {"assets.json": json.dumps({"files": {"1": asset}}), "asset.1/index.js": ""}
    return files | {"manifest.json": json.dumps({"artifacts": artifacts})}


def test_independent_stacks_deploy_together_and_the_rest_in_order(berm, scripted_moto):
    berm.write(assembly({"A": ["assets"], "B": [], "C": ["A", "B"]}))
    scripted_moto.bootstrap_cdk()
    scripted_moto.script(seconds=1)
    steps = [line.partition(" after")[0] for line in berm.apply().stdout.splitlines() if ": Creat" in line]
    assert sorted(steps[:2]) == ["cloudformation_stack.A: Creating...", "cloudformation_stack.B: Creating..."]
    assert steps[4:] == ["cloudformation_stack.C: Creating...", "cloudformation_stack.C: Creation complete"]
    listed = scripted_moto.client("s3").list_objects_v2(Bucket="cdk-hnb659fds-assets-123456789012-us-east-1")
    assert [each["Key"] for each in listed["Contents"]] == ["code.zip"]


def test_an_assemblys_stacks_keep_their_own_defaults_and_an_empty_one_is_left_out(berm, scripted_moto, stacks):
    def artifact(name, *after):
        return {"type": "aws:cloudformation:stack", "dependencies": after, "properties": {"templateFile": f"{name}.t"}}

    def template(size):
        parameters = {"Size": {"Type": "String", "Default": size}}
        topic = {"Type": "AWS::SNS::Topic", "Properties": {"TopicName": {"Ref": "Size"}}}
        return json.dumps({"Parameters": parameters, "Resources": {"Topic": topic}})

    artifacts = {"A": artifact("A"), "Empty": artifact("Empty", "A"), "B": artifact("B", "Empty"), "C": artifact("C")}
    files = {"A.t": template("small"), "B.t": template("large"), "C.t": template("unused"), "Empty.t": "{}"}
    berm.write(files | {"manifest.json": json.dumps({"artifacts": artifacts})})
    berm.apply("-var=C_Size=chosen")
    topics = scripted_moto.client("sns").list_topics()["Topics"]
    assert sorted(each["TopicArn"].rpartition(":")[2] for each in topics) == ["chosen", "large", "small"]
    assert sorted(stacks()) == ["A", "B", "C"]
    assert berm.state()["resources"][1]["instances"][0]["dependencies"] == ["cloudformation_stack.A"]
