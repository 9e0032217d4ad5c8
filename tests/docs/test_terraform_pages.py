"""The pages whose examples are Terraform configurations, state and settings."""

import shutil
import threading

import pytest

from tests.docs.reader import assert_shown
from tests.lab.commands import kill_group
from tests.lab.web_server import WebServer

DATA = 'resource "terraform_data" "a" { input = 1 }\n'
VPC = 'resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }\n'
WHY = """\
variable "env" { default = "a" }

locals { name = "app-${var.env}" }

resource "terraform_data" "app" {
  triggers_replace = local.name
}
"""
EVERY_RESULT = """
variable "edited" { default = false }
resource "aws_ssm_parameter" "setting" {
  name  = "setting"
  type  = "String"
  value = var.edited
}
resource "aws_s3_object" "page" {
  bucket = "site"
  key    = "page"
  source = "page"
  etag   = filemd5("page")
}
resource "aws_iam_user" "added" {
  lifecycle { enabled = var.edited }
  name = "added"
}
resource "aws_s3_bucket" "data" {
  lifecycle { enabled = var.edited }
  bucket = "data"
}
output "failing" {
  value      = 1
  precondition {
    condition     = !var.edited || aws_ssm_parameter.setting.version == 1
    error_message = "As intended."
  }
  depends_on = [aws_s3_object.page, aws_iam_user.added, aws_s3_bucket.data]
}
"""


class Unanswering(WebServer):
    """Tells of the first request, and holds it until the test is over."""

    def __init__(self):
        super().__init__()
        self.asked, self.released = threading.Event(), threading.Event()

    def answer(self, request):
        self.asked.set()
        self.released.wait()
        return 400, b""


@pytest.mark.page("docs/backends.md")
def test_backends(reader, moto, postgres):
    s3, berm = moto.client("s3", "eu-west-1"), reader.berm
    s3.create_bucket(Bucket="acme-state", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
    reader.save('backend "s3"', "backend.tf")
    berm.write(DATA)
    berm.init()
    berm.apply()
    assert b"terraform_data" in s3.get_object(Bucket="acme-state", Key="network/terraform.tfstate")["Body"].read()

    postgres.sql("CREATE SCHEMA terraform_remote_state")
    postgres.sql("CREATE TABLE terraform_remote_state.states (id bigserial PRIMARY KEY, name text UNIQUE, data text)")
    postgres.sql(reader.text("CREATE TABLE"))
    berm.write({"backend.tf": 'terraform {\n  backend "pg" { skip_table_creation = true }\n}\n'})
    berm.env["PG_CONN_STR"] = postgres.url
    berm.init("-reconfigure")
    berm.apply()
    assert "history/" in postgres.sql("SELECT name FROM terraform_remote_state.berm_v1_states")


@pytest.mark.page("docs/commands.md")
def test_commands(reader):
    reader.berm.write(WHY)
    reader.berm.apply()
    reader.run("state why")


@pytest.mark.page("docs/formats.md")
def test_formats(reader):
    reader.save('"doubts"', "terraform.tfstate")
    reader.berm.write(DATA)
    assert "No changes" in reader.berm.plan("-destroy").stdout


@pytest.mark.page("docs/installing.md")
def test_installing(reader, lab, tmp_path):
    """The one provider is in the filesystem mirror, and the others are not asked."""
    shutil.copytree(lab.mirror / "registry.terraform.io/hashicorp/null", tmp_path / "mirror/example.com/acme/null")
    (tmp_path / ".terraform.d/plugin-cache").mkdir(parents=True)
    unasked = {"https://mirror.example.com/": "https://127.0.0.1:9/", "  network_mirror": "  # network_mirror"}
    reader.save("provider_installation", "cli.tfrc", {"/usr/share/providers": tmp_path / "mirror"} | unasked)
    reader.berm.env |= {"TF_CLI_CONFIG_FILE": str(tmp_path / "cli.tfrc"), "HOME": str(tmp_path)}
    reader.berm.write('terraform {\n  required_providers {\n    null = { source = "example.com/acme/null" }\n  }\n}\n')
    reader.berm.init()
    assert "example.com/acme/null" in (tmp_path / ".terraform.lock.hcl").read_text()

    reader.save("provider_installation", "cli.tfrc")
    reader.berm.write(DATA)
    assert "Warning" not in reader.berm.init().stdout


@pytest.mark.page("docs/module-tests.md")
def test_module_tests(reader):
    reader.save("mock_provider", "main.tftest.hcl")
    reader.berm.write(f'variable "cidr" {{}}\n{VPC}output "vpc_id" {{ value = aws_vpc.main.id }}')
    reader.berm.init()
    assert "1 passed, 0 failed" in reader.berm("test").stdout


@pytest.mark.page("docs/provisioners.md")
def test_provisioners(reader):
    reader.save("remote-exec", "main.tf", {"# ...": 'ami = "ami-1"\n  instance_type = "t3.micro"'})
    reader.berm.write({"variables.tf": 'variable "private_key" {}\nvariable "host_key" {}\n'})
    reader.berm.init()
    assert "Warning" not in reader.berm("validate").stdout


@pytest.mark.page("docs/safety.md", "Rollback")
def test_rollback(reader, moto):
    berm = reader.berm
    moto.client("s3").create_bucket(Bucket="site")
    berm.write({"main.tf": EVERY_RESULT, "page": "one", "berm.toml": 'secrets = "plaintext"'})
    berm.init()
    berm.apply()
    berm.write({"page": "two"})
    assert_shown(reader.text("Rollback:"), reader.shell("berm apply -var edited=true", 1))

    def apply_thrice():
        for number in "123":
            berm.apply(f"-var=number={number}")

    def apply_again():
        apply_thrice()
        return {" ID": " " + berm("history").stdout.split("\n")[1].split()[0]}

    reader.shell("mkdir later && cd later")
    berm.write('variable "number" {}\nresource "terraform_data" "a" { input = var.number }')
    reader.run("berm history", before={"berm history": apply_thrice, " ID": apply_again})
    assert berm.state()["resources"][0]["instances"][0]["attributes"]["input"]["value"] == "2"


@pytest.mark.page("docs/safety.md", "Journal and recovery")
@pytest.mark.page("docs/safety.md", "What Berm knows about types")
def test_recovery(reader, moto):
    berm = reader.berm
    reader.save("[types.", "berm.toml")
    berm.write(VPC)
    berm.init()
    vpc = moto.client("ec2").create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]

    def crash():
        with Unanswering() as ec2, berm.start("apply", "-auto-approve", env={"AWS_ENDPOINT_URL_EC2": ec2.url}) as apply:
            try:
                assert ec2.asked.wait(berm.timeout)
            finally:
                kill_group(apply)
                ec2.released.set()

    def forget_and_crash():
        assert berm("state", "rm", "aws_vpc.main").stdout.startswith("Removed aws_vpc.main")
        crash()

    crash()
    listed, *_ = reader.run("berm recover", {"vpc-0a1b2c3d": vpc}, before={"-absent": forget_and_crash})
    assert "aws_vpc.main" in listed
    assert "aws_vpc.main" not in berm("recover").stdout
