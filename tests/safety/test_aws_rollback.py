"""Rollback with the real AWS provider, judged by what moto holds afterwards."""

import json
from pathlib import Path

import pytest

TRUST = json.dumps({"Version": "2012-10-17", "Statement": []})
READ_ONLY = "arn:aws:iam::aws:policy/ReadOnlyAccess"


def parameter(value, name="setting"):
    return f'resource "aws_ssm_parameter" "{name}" {{\n name = "{name}"\n type = "String"\n value = {value}\n}}\n'


def value_of(moto, name="setting"):
    return moto.client("ssm").get_parameter(Name=name)["Parameter"]["Value"]


def test_updates_go_back_to_the_values_that_were_live(stack, moto):
    text = Path(__file__).with_name("values.tf").read_text()
    first, second = (f"{text}locals {{ second = {flag} }}\n" for flag in ("false", "true"))
    stack.apply(first)
    moto.client("ssm").put_parameter(Name="plain", Value="by hand", Type="String", Overwrite=True)

    results = stack.fail(second)

    assert results == dict.fromkeys(stack.objects().keys() - {"aws_s3_bucket.data", "aws_iam_group.team"}, "restored")
    assert value_of(moto, "plain") == "by hand"
    assert moto.client("s3").get_object(Bucket="data", Key="note")["Body"].read() == b"first"
    moto.client("ssm").put_parameter(Name="plain", Value="first", Type="String", Overwrite=True)
    stack.assert_is(first)


@pytest.mark.slow
def test_a_queue_goes_back(stack, moto):
    def queue(seconds):
        return f'resource "aws_sqs_queue" "jobs" {{\n name = "jobs"\n delay_seconds = {seconds}\n}}\n'

    stack.apply(queue(5))
    assert stack.fail(queue(60)) == {"aws_sqs_queue.jobs": "restored"}
    stack.assert_is(queue(5))


def bucket_policy(action):
    statement = {"Effect": "Allow", "Principal": "*", "Action": action, "Resource": "arn:aws:s3:::theirs/*"}
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


def test_creates_that_overwrote_are_put_back_and_not_deleted(stack, moto):
    s3, iam, dns, sns, events = map(moto.client, ("s3", "iam", "route53", "sns", "events"))
    s3.create_bucket(Bucket="theirs")
    s3.put_bucket_policy(Bucket="theirs", Policy=bucket_policy("s3:GetObject"))
    switches = ("BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets")
    s3.put_public_access_block(Bucket="theirs", PublicAccessBlockConfiguration=dict.fromkeys(switches, True))
    s3.put_bucket_versioning(Bucket="theirs", VersioningConfiguration={"Status": "Enabled"})
    iam.create_role(RoleName="theirs", AssumeRolePolicyDocument=TRUST)
    iam.attach_role_policy(RoleName="theirs", PolicyArn=READ_ONLY)
    zone = dns.create_hosted_zone(Name="example.com", CallerReference="1")["HostedZone"]["Id"].rpartition("/")[2]
    record = {"Name": "www.example.com", "Type": "A", "TTL": 60, "ResourceRecords": [{"Value": "10.0.0.1"}]}
    change = {"Changes": [{"Action": "CREATE", "ResourceRecordSet": record}]}
    dns.change_resource_record_sets(HostedZoneId=zone, ChangeBatch=change)
    topic = sns.create_topic(Name="theirs", Attributes={"DisplayName": "theirs"})["TopicArn"]
    events.put_rule(Name="theirs", ScheduleExpression="rate(1 hour)")

    def live():
        return [
            json.loads(s3.get_bucket_policy(Bucket="theirs")["Policy"]),
            s3.get_public_access_block(Bucket="theirs")["PublicAccessBlockConfiguration"],
            s3.get_bucket_versioning(Bucket="theirs")["Status"],
            iam.list_attached_role_policies(RoleName="theirs")["AttachedPolicies"],
            dns.list_resource_record_sets(HostedZoneId=zone)["ResourceRecordSets"],
            sns.get_topic_attributes(TopicArn=topic)["Attributes"]["DisplayName"],
            events.describe_rule(Name="theirs")["ScheduleExpression"],
        ]

    before = live()
    results = stack.fail(f"""
        resource "aws_s3_bucket_policy" "ours" {{
          bucket = "theirs"
          policy = {json.dumps(bucket_policy("s3:*"))}
        }}
        resource "aws_s3_bucket_public_access_block" "ours" {{ bucket = "theirs" }}
        resource "aws_s3_bucket_versioning" "ours" {{
          bucket = "theirs"
          versioning_configuration {{ status = "Suspended" }}
        }}
        resource "aws_iam_role_policy_attachment" "ours" {{
          role       = "theirs"
          policy_arn = "{READ_ONLY}"
        }}
        resource "aws_route53_record" "ours" {{
          zone_id         = "{zone}"
          name            = "www.example.com"
          type            = "A"
          ttl             = 300
          records         = ["10.0.0.2"]
          allow_overwrite = true
        }}
        resource "aws_sns_topic" "ours" {{
          name         = "theirs"
          display_name = "ours"
        }}
        resource "aws_cloudwatch_event_rule" "ours" {{
          name                = "theirs"
          schedule_expression = "rate(5 minutes)"
          force_destroy       = true
        }}
    """)

    assert list(results.values()) == ["restored"] * 7
    assert live() == before
    assert stack.objects() == {}


def test_what_cannot_be_undone_is_announced_and_holds_back_its_sources(stack, moto, tmp_path):
    def design(version):
        (tmp_path / "page.html").write_text(f"page {version}")
        return f"""
            {parameter(f'"{version}"')}
            resource "aws_s3_object" "page" {{
              bucket = "site"
              key    = "page"
              source = "page.html"
              etag   = filemd5("page.html")
            }}
            resource "random_password" "login" {{
              length  = 20
              keepers = {{ version = {version} }}
            }}
            resource "aws_ssm_parameter" "login" {{
              name             = "login"
              type             = "SecureString"
              value_wo         = random_password.login.result
              value_wo_version = {version}
            }}
        """

    s3 = moto.client("s3")
    s3.create_bucket(Bucket="site")
    s3.put_object(Bucket="site", Key="theirs", Body=b"theirs")
    stack.apply(design(1))
    overwrite = 'resource "aws_s3_object" "theirs" {\n bucket = "site"\n key = "theirs"\n content = "ours"\n}\n'

    assert stack.fail(design(2) + overwrite) == {
        "aws_ssm_parameter.setting": "restored",
        "aws_s3_object.page": "left",
        "aws_s3_object.theirs": "left",
        "aws_ssm_parameter.login": "left",
        "random_password.login": "kept",
    }
    plan = stack.output.partition("Plan:")[0]
    assert "its content comes from the local file in source" in plan
    assert "write-only values" in plan
    assert s3.get_object(Bucket="site", Key="theirs")["Body"].read() == b"ours"
    login = moto.client("ssm").get_parameter(Name="login", WithDecryption=True)["Parameter"]["Value"]
    assert stack.objects()["random_password.login"]["result"] == login


def network(cidr, group, extra=""):
    return f"""
        resource "aws_vpc" "main" {{ cidr_block = "{cidr}" }}
        resource "aws_subnet" "main" {{
          vpc_id     = aws_vpc.main.id
          cidr_block = cidrsubnet(aws_vpc.main.cidr_block, 8, 1)
        }}
        resource "aws_security_group" "db" {{ vpc_id = aws_vpc.main.id }}
        resource "aws_vpc_security_group_ingress_rule" "db" {{
          security_group_id = aws_security_group.db.id
          ip_protocol       = "-1"
          cidr_ipv4         = "10.0.0.0/8"
        }}
        output "subnet" {{ value = aws_subnet.main.id }}
        resource "aws_vpc" "other" {{ cidr_block = "10.9.0.0/16" }}
        resource "aws_security_group" "web" {{
          name_prefix = "{group}"
          vpc_id      = aws_vpc.other.id
          ingress {{
            from_port   = 443
            to_port     = 443
            protocol    = "tcp"
            cidr_blocks = ["10.0.0.0/8"]
          }}
          lifecycle {{ create_before_destroy = true }}
        }}
        {parameter("aws_subnet.main.id", "subnet")}
        {parameter("aws_security_group.web.id", "group")}
        {extra}
    """


def test_deleted_and_replaced_objects_come_back_and_dependents_follow(stack, moto):
    first = network("10.0.0.0/16", "first", 'resource "aws_iam_user" "deleted" { name = "deleted" }')
    stack.apply(first)
    before = stack.objects()

    results = stack.fail(network("10.1.0.0/16", "second", 'resource "aws_iam_user" "added" { name = "added" }'))

    assert results == dict.fromkeys(before.keys() - {"aws_vpc.other"}, "restored") | {"aws_iam_user.added": "removed"}
    after = stack.objects()
    assert value_of(moto, "subnet") == after["aws_subnet.main"]["id"] != before["aws_subnet.main"]["id"]
    assert stack.berm.outputs() == {"subnet": after["aws_subnet.main"]["id"]}
    assert value_of(moto, "group") == before["aws_security_group.web"]["id"]

    stack.apply(network("10.0.0.0/16", "second", 'resource "aws_iam_user" "deleted" { name = "deleted" }'))
    assert stack.roll_back() == {"aws_security_group.web": "restored", "aws_ssm_parameter.group": "restored"}
    ec2 = moto.client("ec2")
    groups = [each for each in ec2.describe_security_groups()["SecurityGroups"] if each["GroupName"] != "default"]
    assert {each["GroupId"] for each in groups} == {value_of(moto, "group"), after["aws_security_group.db"]["id"]}
    assert [len(each["IpPermissions"]) for each in groups] == [1, 1]
    blocks = sorted(each["CidrBlock"] for each in ec2.describe_vpcs()["Vpcs"] if not each["IsDefault"])
    assert blocks == ["10.0.0.0/16", "10.9.0.0/16"]
    stack.assert_is(first)


def test_pets_are_guarded_deleted_last_and_kept(stack, moto):
    def buckets():
        return [each["Name"] for each in moto.client("s3").list_buckets()["Buckets"]]

    bucket = 'resource "aws_s3_bucket" "data" { bucket = "data" }\n'
    block = 'resource "aws_s3_bucket_public_access_block" "data" { bucket = aws_s3_bucket.data.id }\n'
    stack.apply(parameter('"first"'))
    assert stack.fail(parameter('"second"') + bucket + block) == {
        "aws_ssm_parameter.setting": "restored",
        "aws_s3_bucket.data": "kept",
        "aws_s3_bucket_public_access_block.data": "kept",
    }

    stack.apply(parameter('"first"'), status=1)
    assert "-allow-data-loss" in stack.output
    stack.roll_back("-delete-kept", status=1)
    assert "-allow-data-loss" in stack.output
    assert stack.fail(parameter('"second"'), "-allow-data-loss") == {
        "aws_ssm_parameter.setting": "restored",
        "aws_s3_bucket_public_access_block.data": "restored",
    }
    assert buckets() == ["data"]

    assert set(stack.roll_back("-delete-kept", "-allow-data-loss").values()) == {"restored", "removed"}
    assert buckets() == []
