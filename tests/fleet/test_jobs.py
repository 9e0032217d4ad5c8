"""Three jobs on a fleet of every format, through the command line."""

import json
import shutil
from pathlib import Path

import pytest

from berm.aws.documents import Document
from berm.diagnostics import SourceFile

MODERN = "ELBSecurityPolicy-TLS13-1-2-2021-06"
TERRAFORM_POLICY = """\
resource "aws_s3_bucket_policy" "@name@" {
  bucket = @address@.id
  policy = jsonencode({ Statement = [{ Effect = "Deny", Resource = "${@address@.arn}/*" }] })
}
"""
CLOUDFORMATION_POLICY = """\
@name@Policy:
  Type: AWS::S3::BucketPolicy
  Properties:
    Bucket: !Ref @name@
    PolicyDocument: {Statement: [{Effect: Deny}]}
"""


@pytest.fixture(autouse=True)
def fleet(tmp_path):
    return shutil.copytree(Path(__file__).parent / "mixed", tmp_path / "fleet")


def changed_lines(diff):
    return [line for line in diff.splitlines() if line[:1] in "+-" and not line.startswith("--- ")]


def edit_twice(berm, *arguments):
    result = berm("edit", *arguments, "fleet", "-write")
    assert berm("edit", *arguments, "fleet", "-write").stdout == ""
    return result


def test_a_policy_for_every_bucket(berm, tofu, fleet):
    berm.write({"policy.tf": TERRAFORM_POLICY, "policy.yaml": CLOUDFORMATION_POLICY})
    formats = ("-format=terraform", "-format=cloudformation", "-format=python")
    result = edit_twice(berm, "bucket", *formats, "-companion=policy.tf", "-companion=policy.yaml")
    policy = '+  policy = jsonencode({ Statement = [{ Effect = "Deny", Resource = "${%s.arn}/*" }] })'
    added = [
        "+++ b/fleet/billing/template.yaml",
        *(f"+  {line}" for line in CLOUDFORMATION_POLICY.replace("@name@", "Invoices").splitlines()),
        "+++ b/fleet/shop/main.tf",
        '+resource "aws_s3_bucket_policy" "logs" {',
        "+  bucket = aws_s3_bucket.logs.id",
        policy % "aws_s3_bucket.logs",
        "+}",
        "+++ b/fleet/shop/modules/storage/main.tf",
        '+resource "aws_s3_bucket_policy" "this" {',
        "+  for_each = aws_s3_bucket.this",
        "+  bucket = aws_s3_bucket.this[each.key].id",
        policy % "aws_s3_bucket.this[each.key]",
        "+}",
    ]
    # A diff may pair a new closing brace with an old one.
    assert sorted(line for line in changed_lines(result.stdout) if line != "+") == sorted(added)
    assert "fleet/app/app.py:11: Media: Python is not edited." in result.stderr
    result = edit_twice(berm, "bucket", "-format=kubernetes", '-set=policy=jsonencode({ Resource = "@.name@/*" })')
    assert changed_lines(result.stdout)[1:] == ["""+  policy: '{"Resource":"acme-reports/*"}'"""]
    template = Document(SourceFile("t.yaml", (fleet / "billing/template.yaml").read_text())).data
    assert template["Resources"]["InvoicesPolicy"]["Properties"]["Bucket"] == {"Ref": "Invoices"}

    # One validation, since starting the AWS provider is slow, covers the listeners' job too.
    berm("edit", "listener", '-where=protocol == "HTTPS"', f'-set=ssl_policy="{MODERN}"', "fleet", "-write")
    shop = tofu.at("fleet/shop")
    shop("fmt", "-check", "-recursive")
    shop.init()
    shop("validate")


def test_the_tls_policy_of_every_load_balancer(berm, fleet):
    arguments = ("listener", '-where=protocol == "HTTPS"', f'-set=ssl_policy="{MODERN}"')
    before = (fleet / "shop/main.tf").read_bytes()
    assert "Pass -write" in berm("edit", *arguments, "fleet").stderr
    assert (fleet / "shop/main.tf").read_bytes() == before
    assert changed_lines(edit_twice(berm, *arguments).stdout) == [
        "+++ b/fleet/billing/legacy.json",
        '-                "Protocol": "HTTPS"',
        '+                "Protocol": "HTTPS",',
        f'+                "SslPolicy": "{MODERN}"',
        "+++ b/fleet/billing/template.yaml",
        "-      SslPolicy: 'ELBSecurityPolicy-2016-08'  # audited yearly",
        f"+      SslPolicy: '{MODERN}'  # audited yearly",
        "+++ b/fleet/cluster/ack.yaml",
        "-  sslPolicy: ELBSecurityPolicy-2016-08",
        f"+  sslPolicy: {MODERN}",
        "+++ b/fleet/shop/main.tf",
        '-  ssl_policy        = "ELBSecurityPolicy-2016-08" # audited yearly',
        f'+  ssl_policy        = "{MODERN}" # audited yearly',
    ]
    left = berm("search", "listener", "-where", f'ssl_policy != "{MODERN}"', "fleet").stdout
    assert left == "fleet/shop/main.tf:46: aws_lb_listener.http  ssl_policy = null\n"


def test_a_key_and_all_its_users(berm):
    assert berm("search", "aws_kms_key.main", "fleet").stdout == "fleet/shop/main.tf:15: aws_kms_key.main\n"
    assert berm("search", "-uses", "aws_kms_key.main", "fleet").stdout.splitlines() == [
        "fleet/shop/main.tf:27: aws_sqs_queue.orders  kms_master_key_id uses aws_kms_key.main",
        "fleet/shop/main.tf:33: module.storage  key uses aws_kms_key.main",
        "fleet/shop/modules/storage/main.tf:13: module.storage.aws_sns_topic.uploads  "
        "kms_master_key_id uses aws_kms_key.main  [called at fleet/shop/main.tf:30]",
    ]
    found = berm.json("search", "-uses", "kms_key", "-json", "fleet")
    assert [(each["address"], each["uses"][0]["target"]) for each in found["matches"]][:3] == [
        ("Media", "MediaKey"),
        ("Invoices", "Key"),
        ("DBInstance/main", "Key/data"),
    ]
    assert [(each["file"], each["kind"]) for each in found["gaps"]] == [("fleet/chart/Chart.yaml", "unrendered")]


def test_values_in_every_format(berm):
    condition = 'minimum_tls_version != null || replicas == 3 || bucket_name != null || bucket == "shop-videos"'
    result = berm("search", "*", "-where", condition, "-json", "-strict", "fleet", status=3).stdout
    found = [(each["line"], *filter(None, each["values"].values())) for each in json.loads(result)["matches"]]
    assert [each[:2] for each in found] == [
        *((11, "acme-media"), (6, "TLS1_1"), (5, "TLS1_0"), (9, "invoices-prod")),
        (2, {"$unresolved": "may be set elsewhere"}),
        (7, "shop-videos"),
    ]
    assert "hunter2" not in result


def test_states_and_inventory(berm):
    def resource(kind, attributes, sensitive=()):
        paths = [[{"type": "get_attr", "value": name}] for name in sensitive]
        instances = [{"attributes": attributes, "sensitive_attributes": paths}]
        provider = 'provider["registry.opentofu.org/hashicorp/aws"]'
        return {"mode": "managed", "type": kind, "name": "main", "provider": provider, "instances": instances}

    database = {"kms_key_id": "arn:aws:kms:key/1", "password": "hunter2", "username": "hunter3"}
    resources = [
        resource("aws_kms_key", {"arn": "arn:aws:kms:key/1"}),
        resource("aws_db_instance", database, ["username"]),
    ]
    berm.write({"fleet/shop/terraform.tfstate": json.dumps({"version": 4, "resources": resources})})
    berm.write({"fleet/remote/main.tf": 'terraform {\n  backend "s3" {}\n}\n'})
    found = berm.json("search", "-state", "-uses", "aws_kms_key.main", "-json", "fleet")
    hidden = {"$sensitive": True}
    assert [each["instances"] for each in found["matches"]] == [[database | {"password": hidden, "username": hidden}]]
    assert [each["reason"] for each in found["gaps"]] == ["The state is in the s3 backend; -run opens it"]
    guess = berm("search", "-state", "database", '-where=password == "hunter2"', "fleet")
    assert (guess.stdout, "password = (sensitive)" in guess.stderr) == ("", True)

    text = berm("inventory", "fleet", "-strict", status=3).stdout
    assert "hunter" not in text
    for line in (
        "fleet/shop/terraform.tfstate: aws_db_instance.main.password, aws_db_instance.main.username",
        "fleet/shop/main.tf:3: provider hashicorp/aws has no upper bound and no lock",
        "fleet/billing/template.yaml:9: Invoices has no DeletionPolicy or deletion protection",
        "hashicorp/aws: 2 folders; >= 5.0 (1)",
        "Bicep: 1 folder",
        "Azure: 4 resources",
    ):
        assert f"  {line}\n" in text
    assert "aws_kms_key.main has no" not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("search",), "QUERY is required"),
        (("search", "bucket", "nowhere"), "nowhere is not a directory"),
        (("edit", "bucket", "-set=acl=private"), "Text takes quotes"),
    ],
)
def test_mistakes(berm, arguments, message):
    assert message in berm(*arguments, status=1).stderr


def test_rendering_on_request(berm, lab):
    berm.env["PATH"] += f":{lab.program('helm').parent}"
    found = berm.json("search", "deployment", "-run", "-json", "fleet/chart")
    (match,) = found["matches"]
    assert (match["note"], match["instances"][0]["spec"], found["gaps"]) == ("rendered", {"replicas": 3}, [])
