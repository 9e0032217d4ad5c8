"""Berm's own requests to AWS against those that botocore makes. None of them is sent."""

import datetime
import itertools
from pathlib import Path

import botocore.auth
import botocore.session
import pytest
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials

from berm.diagnostics import BermError
from berm.store.backends.s3.account import Account
from berm.store.backends.s3.settings import read_s3_settings
from berm.store.backends.s3.signing import Keys, signed

NOW = datetime.datetime(2026, 3, 4, 5, 6, 7)
REGIONS = ["us-east-1", "eu-west-1", "cn-north-1", "us-gov-west-1", "eusc-de-east-1", "us-iso-east-1", "eu-isoe-west-1"]
CALLS = {
    "s3": ("get_object", {"Key": "k"}),
    "sts": ("get_caller_identity", {}),
    "dynamodb": ("list_tables", {}),
    "kms": ("list_keys", {}),
}


class Prepared(Exception):
    pass


@pytest.fixture(scope="module")
def session():
    session = botocore.session.Session()
    session.set_config_variable("config_file", "/dev/null")
    session.set_credentials("id", "secret")
    return session


def theirs(session, service, region, endpoint=None, bucket="", **options):
    """The URL, and the region and service of the signature."""

    def stop(request, **_):
        raise Prepared(
            request.url.removesuffix("k").removesuffix("?session").rstrip("/"),
            request.headers["Authorization"].decode(),
        )

    s3 = {"us_east_1_regional_endpoint": "regional"} | options.pop("s3", {})
    config = Config(ignore_configured_endpoint_urls=True, s3=s3, **options)
    client = session.create_client(service, region, endpoint_url=endpoint, config=config)
    client.meta.events.register("before-send", stop)
    operation, arguments = CALLS[service]
    with pytest.raises(Prepared) as raised:
        getattr(client, operation)(**arguments, **({"Bucket": bucket} if bucket else {}))
    url, authorization = raised.value.args
    return url, *authorization.split("/")[2:4]


def ours(service, region, bucket="states", **settings):
    environment = {"HOME": "/dev/null"}
    chosen = read_s3_settings({"bucket": bucket, "key": "k", "region": region, **settings}, environment)
    endpoints = Account(chosen, Path(), environment).endpoints
    found = endpoints.bucket(bucket) if service == "s3" else endpoints.service(service)
    return found.url, found.region, found.service


@pytest.mark.parametrize("service", CALLS)
def test_endpoints(session, service):
    for region, fips, dualstack in itertools.product(REGIONS, (False, True), (False, True)):
        if (region.startswith("us-") and "iso" not in region) or not (fips or (dualstack and "iso" in region)):
            options = {"use_fips_endpoint": fips, "use_dualstack_endpoint": dualstack}
            expected = theirs(session, service, region, bucket="states" * (service == "s3"), **options)
            assert ours(service, region, **options) == expected


@pytest.mark.parametrize(
    ("bucket", "endpoint", "style"),
    [
        ("states", None, "path"),
        ("with.dots", None, "virtual"),
        ("Old_Name", None, "virtual"),
        ("states", "https://store.test:9000", "virtual"),
        ("states", "https://store.test/base", "path"),
        ("with.dots", "http://store.test", "virtual"),
        ("states", "http://127.0.0.1:9000", "virtual"),
        ("arn:aws:s3:us-west-2:123456789012:accesspoint/states", None, "virtual"),
        ("states--euw1-az1--x-s3", None, "virtual"),
        ("arn:aws:s3-outposts:eu-west-1:123456789012:outpost/op-01234567890123456/accesspoint/a", None, "virtual"),
    ],
)
def test_buckets(session, bucket, endpoint, style):
    options = {"addressing_style": style, "use_arn_region": True}
    expected = theirs(session, "s3", "eu-west-1", endpoint, bucket, s3=options)
    assert ours("s3", "eu-west-1", bucket, endpoint=endpoint, use_path_style=style == "path") == expected


@pytest.mark.parametrize("token", ["", "session/token+="])
@pytest.mark.parametrize(
    ("service", "method", "url", "headers", "body"),
    [
        ("s3", "GET", "https://b.s3.test/env%3A/a%20b/../%C3%A9%2B~.tfstate", {"If-None-Match": '"1"'}, b""),
        ("s3", "GET", "https://s3.test:443/b?list-type=2&prefix=a%2F&a-b=1&a=2&empty=", {}, b""),
        ("s3", "POST", "http://s3.test:9000/b?delete", {"Content-MD5": "x", "x-amz-acl": " a   b "}, b"<Delete/>"),
        ("sts", "POST", "https://sts.test/", {"Content-Type": "a/b; charset=utf-8"}, b"Action=A"),
        ("dynamodb", "POST", "http://[::1]:80/a%20b/", {"X-Amz-Target": "A.B"}, b"{}"),
    ],
)
def test_signatures(monkeypatch, token, service, method, url, headers, body):
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: NOW)
    request = AWSRequest(method, url, headers, body)
    signer = botocore.auth.S3SigV4Auth if service == "s3" else botocore.auth.SigV4Auth
    signer(Credentials("id", "se/cr+et", token), service, "eu-west-1").add_auth(request)
    now = NOW.replace(tzinfo=datetime.UTC).timestamp()
    found = signed(Keys("id", "se/cr+et", token), service, "eu-west-1", method, url, headers, body, now)
    assert found["authorization"] == request.headers["Authorization"]


@pytest.mark.parametrize(
    ("region", "settings", "problem"),
    [
        ("cn-north-1", {"use_fips_endpoint": True}, "does not support FIPS"),
        ("eu-west-1", {"bucket": "arn:aws:s3::123456789012:accesspoint/abc.mrap"}, "several regions"),
        ("eu-west-1", {"bucket": "arn:aws-cn:s3:cn-north-1:123456789012:accesspoint/a"}, "partition"),
        ("a.example", {}, "not a valid DNS name"),
        ("a.example/", {}, "not the name of a region"),
    ],
)
def test_an_endpoint_that_does_not_exist_is_not_made_up(region, settings, problem):
    with pytest.raises(BermError, match=problem):
        ours("s3", region, **settings)
