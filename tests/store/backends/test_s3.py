import base64
import hashlib
import http.client
import json
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode

import pytest

from tests.lab.web_server import LOSE_REPLY, WebServer
from tests.store.backends.places import failure, lock_briefly
from tests.store.memory import apply, create, creating, ids, store_things

ROLE = "arn:aws:iam::123456789012:role/state"
KEY = "app/terraform.tfstate"


class Front(WebServer):
    """Stands before moto, to show requests and to refuse some."""

    def __init__(self, moto):
        super().__init__()
        self._moto = moto

    def answer(self, request):
        with closing(http.client.HTTPConnection("127.0.0.1", self._moto.port)) as connection:
            # A batch of deletes is marked by a parameter with no value, which `query` lacks.
            is_batch = request.method == "POST" and request.path != "/"
            target = f"{request.path}?{'delete' if is_batch else urlencode(request.query)}"
            connection.request(request.method, target, request.body, dict(request.headers))
            reply = connection.getresponse()
            return reply.status, reply.read(), {name: value for name, value in reply.getheaders() if name == "ETag"}

    def sent(self, method, suffix=""):
        return [request for request in self.requests if request.method == method and request.path.endswith(suffix)]


@pytest.fixture
def front(s3):
    with Front(s3.server) as server:
        s3.env = s3.env | {"AWS_ENDPOINT_URL": server.url}
        yield server


def refusal(status, code, message=""):
    return status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


def keys(s3):
    return [item["Key"] for item in s3.server.client("s3").list_objects_v2(Bucket=s3.settings["bucket"])["Contents"]]


@pytest.mark.parametrize("may_list", [True, False])
def test_a_policy_for_the_exact_key_loses_no_open_create(s3, front, may_list):
    allowed = (KEY, f"{KEY}.tflock", *[s3.settings["bucket"]] * may_list)
    front.interfere = lambda request: None if request.path.endswith(allowed) else refusal(403, "AccessDenied")

    async def steps(run):
        await create(run, "a")
        await run.intend(creating("b"))

    apply(s3.store(), steps, finish=False)
    state = s3.store().read()
    assert (ids(state), list(state.doubts), keys(s3)) == ({"a": "a"}, ["create-b"], [KEY])
    assert s3.backend().workspaces() == ["default"]


def test_wrong_credentials_are_not_taken_for_a_narrow_policy(s3, front):
    front.interfere = lambda request: refusal(403, "SignatureDoesNotMatch", "x-amz-security-token:hunter2")
    message = failure(s3.store().history_ids)
    assert "SignatureDoesNotMatch" in message
    assert "hunter2" not in message


def test_a_missing_bucket_is_not_an_empty_state(s3):
    assert "NoSuchBucket" in failure(s3.backend(bucket="missing").slot("default").read)


@pytest.mark.parametrize("suffix", [".tflock", ".tfstate"])
def test_a_lost_reply_is_not_a_conflict(s3, front, suffix):
    front.once(lambda request: request.method == "PUT" and request.path.endswith(suffix), LOSE_REPLY)
    store_things(s3.store(), a="1")
    assert (len(front.sent("PUT", suffix)), keys(s3)) == (2, [KEY])


@pytest.mark.parametrize("reply", [refusal(501, "NotImplemented"), refusal(412, "PreconditionFailed")])
def test_a_compatible_store_may_lack_if_match(s3, front, reply):
    front.interfere = lambda request: reply if request.headers["If-Match"] else None
    store_things(s3.store(), a="1")
    assert (ids(store_things(s3.store(), b="2")), keys(s3)) == ({"a": "1", "b": "2"}, [KEY])


def test_listings_are_read_to_their_end(s3, front):
    front.interfere = lambda request: request.query.update({"max-keys": 2} if "list-type" in request.query else {})
    backend = s3.backend(workspace_key_prefix="")
    for name in ("a", "b", "c", "default"):
        backend.slot(name).write(b"{}")
    assert backend.workspaces() == ["default", "a", "b", "c"]
    assert keys(s3) == [f"a/{KEY}", KEY, f"b/{KEY}", f"c/{KEY}"]


@pytest.mark.parametrize(
    ("settings", "header", "value"),
    [
        ({"encrypt": True}, "x-amz-server-side-encryption", "AES256"),
        ({"encrypt": True, "kms_key_id": "alias/state"}, "x-amz-server-side-encryption-aws-kms-key-id", "alias/state"),
        (
            {"encrypt": True, "sse_customer_key": base64.b64encode(bytes(32)).decode()},
            "x-amz-server-side-encryption-customer-key",
            base64.b64encode(bytes(32)).decode(),
        ),
        ({"acl": "bucket-owner-full-control"}, "x-amz-acl", "bucket-owner-full-control"),
        ({"state_tags": {"team": "a b"}, "lock_tags": {"team": "a b"}}, "x-amz-tagging", "team=a%20b"),
        ({"skip_s3_checksum": True}, "x-amz-checksum-crc32", None),
        ({}, "Expect", None),
    ],
)
def test_state_lock_and_journal_are_stored_alike(s3, front, settings, header, value):
    apply(s3.store(**settings), lambda run: create(run, "a"))
    assert front.sent("PUT", "00000000")
    assert {request.headers[header] for request in front.sent("PUT")} == {value}


def test_roles_are_assumed_in_order(s3, front):
    (s3.folder / "token").write_text("id-token\n")
    identity = {"role_arn": ROLE, "web_identity_token_file": "token"}
    role = {"role_arn": f"{ROLE}2", "duration": "1h30m", "external_id": "outside", "tags": {"team": "a"}}
    store_things(s3.store(assume_role_with_web_identity=identity, assume_role=role), a="1")
    first, second = front.sent("POST")
    assert (dict(parse_qsl(first.body.decode()))["WebIdentityToken"], first.headers["Authorization"]) == (
        "id-token",
        None,
    )
    expected = {"RoleArn": f"{ROLE}2", "DurationSeconds": "5400", "ExternalId": "outside", "Tags.member.1.Key": "team"}
    assert expected.items() <= dict(parse_qsl(second.body.decode())).items()
    tokens = {request.headers["X-Amz-Security-Token"] for request in (second, *front.sent("PUT"))}
    assert len(tokens - {None}) == 2


def test_a_configured_profile_comes_before_keys_in_the_environment(s3, front):
    for name in ("first", "second"):
        (s3.folder / name).write_text(f"[{name}]\naws_access_key_id = {name}-id\naws_secret_access_key = secret\n")
    for name in ("first", "second"):
        s3.store(profile=name, shared_credentials_files=["first", "second"]).read()
        assert f"Credential={name}-id/" in front.requests[-1].headers["Authorization"]


def test_the_account_is_checked(s3):
    s3.store(allowed_account_ids=["123456789012"]).read()
    assert "rules out" in failure(s3.store(allowed_account_ids=["1"]).read)
    assert "rules out" in failure(s3.store(forbidden_account_ids=["123456789012"]).read)


@pytest.mark.parametrize("older", [{}, {"use_lockfile": True, "dynamodb_table": None}])
def test_both_locks_exclude_a_colleague_who_has_either(s3_dynamodb, older):
    both, one = s3_dynamodb.store(use_lockfile=True), s3_dynamodb.store(**older)
    for first, second in ((both, one), (one, both)):
        with first.locked("first"):
            assert "is locked" in failure(lock_briefly, second)
    assert both.lock_holder() is None


def test_a_state_that_does_not_match_its_digest_is_refused(s3_dynamodb, monkeypatch):
    monkeypatch.setattr("berm.store.backends.s3.backend._DIGEST_PAUSES", (0,))
    store_things(s3_dynamodb.store(), a="1")
    unaware = s3_dynamodb.store(dynamodb_table=None)
    store_things(unaware, b="2")
    assert f"set its Digest to {hashlib.md5(unaware.pull()).hexdigest()}" in failure(s3_dynamodb.store().read)


def test_a_write_that_ends_before_its_digest_leaves_a_readable_state(s3_dynamodb, front):
    store_things(s3_dynamodb.store(), a="1")
    front.interfere = lambda request: (400, {"__type": "Broken"}) if b'"Digest"' in request.body else None
    failure(store_things, s3_dynamodb.store(), b="2")
    assert ids(s3_dynamodb.store().read()) == {"a": "1", "b": "2"}


def test_keys_and_roles_in_the_settings_need_no_botocore(s3):
    script = (
        "import json, pathlib, sys; sys.modules.update(botocore=None, urllib3=None)\n"
        "from berm.store.backends.s3 import connect\n"
        "settings, environment = json.loads(sys.argv[1])\n"
        "connect(settings, directory=pathlib.Path(), environment=environment).slot('default').write(b'{}')"
    )
    given = json.dumps([s3.settings | {"assume_role": {"role_arn": ROLE}}, s3.env])
    subprocess.run([sys.executable, "-c", script, given], cwd=s3.folder, check=True)
    assert keys(s3) == [KEY]


def test_a_profile_gives_keys_and_endpoints(s3, front):
    config = f"\ufeff[profile a b]\r\nservices = own\r\n[services own]\r\ns3 =\r\n  endpoint_url = {front.url}\r\n"
    (s3.folder / "config").write_text(config)
    (s3.folder / "keys").write_text("[a b]\naws_access_key_id = 'own-id' # mine\naws_secret_access_key = 100%\n")
    files = {"AWS_CONFIG_FILE": "config", "AWS_SHARED_CREDENTIALS_FILE": "keys", "AWS_ENDPOINT_URL": ""}
    s3.store(env=files, profile="a b").read()
    assert "Credential=own-id/" in front.requests[-1].headers["Authorization"]
    files["AWS_ENDPOINT_URL"] = front.url
    assert 'profile "c" is in neither' in failure(s3.store(env=files, profile="c").read)
    (s3.folder / "keys").write_text("[a b]\nhunter2\n")
    message = failure(s3.store, env=files)
    assert ("Line 2 of" in message, "hunter2" in message) == (True, False)


def test_botocore_supplies_a_profile_with_a_role_or_a_process(s3, front):
    (s3.folder / "granted").write_text('{"Version": 1, "AccessKeyId": "process-id", "SecretAccessKey": "s"}')
    (s3.folder / "config").write_text(
        f"[profile base]\ncredential_process = cat '{s3.folder}/granted'\n"
        f"[profile role]\nrole_arn = {ROLE}\nsource_profile = base\n"
        "[profile broken]\ncredential_process = false\n"
    )
    s3.store(profile="role", shared_config_files=["config"]).read()
    assert "Credential=process-id/" in front.sent("POST")[0].headers["Authorization"]
    assert "Credential=ASIA" in front.requests[-1].headers["Authorization"]
    assert "Cannot sign in to AWS" in failure(s3.store(profile="broken", shared_config_files=["config"]).read)


def test_a_role_is_assumed_again_before_it_expires(s3, front, monkeypatch):
    store = s3.store(assume_role={"role_arn": ROLE, "duration": "15m"})
    store.read()
    store.read()
    assert len(front.sent("POST")) == 1
    later = time.time() + 11 * 60
    monkeypatch.setattr("berm.store.backends.s3.account.time", SimpleNamespace(time=lambda: later))
    store.read()
    assert len(front.sent("POST")) == 2


@pytest.mark.parametrize(
    "reply",
    [
        refusal(503, "SlowDown"),
        refusal(400, "RequestTimeout"),
        refusal(409, "OperationAborted"),
        refusal(403, "RequestTimeTooSkewed"),
        (502, b"<html>Bad gateway"),
        (200, b"{}", {"ETag": '"1"', "x-amz-checksum-crc32": "AAAAAA=="}),
        (200, b"{}", {"ETag": '"1"', "x-amz-checksum-sha256": "AAAAAA=="}),
    ],
)
def test_a_passing_fault_is_retried(s3, front, reply):
    s3.backend().slot("default").write(b"state")
    front.once(lambda request: True, reply)
    assert s3.backend().slot("default").read() == b"state"
    front.once(lambda request: True, reply)
    failure(s3.backend(max_retries=0).slot("default").read)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ((404, b"<html>Not found</html>"), "answered with 404"),
        ((200, b"<html>Log in</html>"), "Cannot use s3://"),
        ((*refusal(301, "PermanentRedirect"), {"x-amz-bucket-region": "eu-west-1"}), "The bucket is in eu-west-1"),
    ],
)
def test_a_strange_reply_is_neither_an_empty_state_nor_an_empty_list(s3, front, reply, expected):
    front.interfere = lambda request: reply
    assert expected in failure(s3.backend().slot("default").read)
    assert expected in failure(s3.backend().workspaces)


def test_a_key_may_hold_any_character(s3):
    key = "a b+c&<d>%41/é?#.tfstate"

    async def steps(run):
        for name in "abc":
            await create(run, name)

    apply(s3.store(key=key), steps, finish=False)
    assert list(ids(store_things(s3.store(key=key)))) == ["a", "b", "c"]
    assert keys(s3) == [key]


def test_a_state_moves_with_its_history_to_a_bucket_of_the_same_name(s3, berm):
    class Elsewhere(Front):
        def answer(self, request):
            return super().answer(request._replace(path=request.path.replace(name, f"{name}-elsewhere")))

    name = s3.settings["bucket"]
    s3.server.client("s3").create_bucket(Bucket=f"{name}-elsewhere")
    resource = 'resource "terraform_data" "a" {}'
    given, berm = berm, s3.configure(berm, resource)
    berm.init()
    berm.apply()
    history = berm("history").stdout
    with Elsewhere(s3.server) as elsewhere:
        for settings in ({"max_retries": 1}, {"endpoint": elsewhere.url}):
            s3.configure(given, resource, **settings).init("-force-copy")
            assert (berm("state", "list").stdout, berm("history").stdout) == ("terraform_data.a\n", history)


def test_a_web_identity_in_the_environment_is_used(s3, front):
    (s3.folder / "token").write_text("id-token\n")
    s3.store(env={"AWS_ACCESS_KEY_ID": "", "AWS_WEB_IDENTITY_TOKEN_FILE": "token", "AWS_ROLE_ARN": ROLE}).read()
    assert dict(parse_qsl(front.sent("POST")[0].body.decode()))["WebIdentityToken"] == "id-token"
    assert "Credential=ASIA" in front.requests[-1].headers["Authorization"]


@pytest.mark.parametrize("source", ["sso", "container"])
def test_botocore_supplies_the_credentials_of_sso_and_of_a_container(s3, front, berm, source):
    """botocore reads the process's own environment, so this takes the command."""
    granted = {"accessKeyId": "sso-id", "secretAccessKey": "s", "sessionToken": "t", "expiration": 1 << 42}
    expiry = "2999-01-01T00:00:00Z"
    replies = {
        "/federation/credentials": (200, {"roleCredentials": granted}),
        "/task": (200, {"AccessKeyId": "container-id", "SecretAccessKey": "s", "Token": "t", "Expiration": expiry}),
    }
    front.interfere = lambda request: replies.get(request.path)
    berm = s3.configure(berm)
    berm.write(
        {
            ".aws/config": "[profile sso]\nsso_session = own\nsso_account_id = 1\nsso_role_name = r\n"
            f"[sso-session own]\nsso_start_url = {front.url}\nsso_region = us-east-1\n",
            f".aws/sso/cache/{hashlib.sha1(b'own').hexdigest()}.json": json.dumps(
                {"accessToken": "a", "expiresAt": expiry}
            ),
        }
    )
    berm.env = {name: value for name, value in berm.env.items() if "ACCESS_KEY" not in name}
    chosen = {"AWS_PROFILE": "sso"} if source == "sso" else {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{front.url}/task"}
    berm.env |= chosen | {"HOME": str(berm.directory)}
    berm.init()
    assert f"Credential={source}-id/" in front.requests[-1].headers["Authorization"]


def section(heading, key):
    return f"[{heading}]\naws_secret_access_key = s\n  aws_access_key_id = {key}\n"


@pytest.mark.parametrize(
    ("settings", "env", "files"),
    [
        ({}, {"AWS_ACCESS_KEY": "right", "AWS_SECRET_KEY": "s"}, {".aws/credentials": section("default", "wrong")}),
        (
            {},
            {"AWS_SHARED_CONFIG_FILE": "a", "AWS_CONFIG_FILE": "b"},
            {"a": section("default", "right"), "b": section("default", "wrong")},
        ),
        (
            {"profile": "p", "shared_config_files": ["a", "b"]},
            {},
            {"a": section("profile p", "right"), "b": "[profile p]\nregion = x\n"},
        ),
        (
            {"profile": "p", "shared_config_files": ["a", "b"]},
            {},
            {
                "a": """[profile p]\ncredential_process = echo '{"Version": 1, "AccessKeyId": "right", """
                """"SecretAccessKey": "s"}'\n""",
                "b": "[profile p]\nregion = x\n",
            },
        ),
        ({}, {}, {".aws/credentials": section("default", "right"), ".aws/config": "[default]\nsso_session = a\n"}),
    ],
)
def test_credentials_are_those_that_opentofu_picks(s3, front, settings, env, files):
    (s3.folder / ".aws").mkdir()
    for name, text in files.items():
        (s3.folder / name).write_text(text)
    env = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "HOME": str(s3.folder)} | env
    s3.store(env=env, **settings).read()
    assert "Credential=right/" in front.requests[-1].headers["Authorization"]


def test_keys_of_the_process_do_not_stand_in_for_those_of_the_caller(s3, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "other")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "other")
    assert "no AWS credentials" in failure(s3.store(env={"AWS_ACCESS_KEY_ID": "", "HOME": str(s3.folder)}).read)


def test_a_role_that_is_granted_for_less_time_is_assumed_again_sooner(s3, front, monkeypatch):
    now = time.time()
    granted = {"AccessKeyId": "a", "SecretAccessKey": "s", "SessionToken": "t"}
    granted["Expiration"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now + 600))
    elements = "".join(f"<{name}>{value}</{name}>" for name, value in granted.items())
    front.once(lambda request: True, (200, f"<AssumeRoleResponse>{elements}</AssumeRoleResponse>".encode()))
    store = s3.store(assume_role={"role_arn": ROLE})
    for seconds, count in ((0, 1), (200, 1), (400, 2)):
        monkeypatch.setattr("berm.store.backends.s3.account.time", SimpleNamespace(time=(now + seconds).__float__))
        store.read()
        assert len(front.sent("POST")) == count


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_an_error_after_the_status_200_is_no_success(s3, front, method):
    front.once(lambda request: request.method == method, (*refusal(200, "InternalError"), {"ETag": '"1"'}))
    store_things(s3.store(), a="1")
    assert (len(front.sent(method, ".tflock")), keys(s3)) == (2, [KEY])


def test_a_lock_item_whose_reply_was_lost_is_ours(s3_dynamodb, front):
    front.once(lambda request: b"attribute_not_exists(LockID)" in request.body, LOSE_REPLY)
    store_things(s3_dynamodb.store(), a="1")
    assert s3_dynamodb.store().lock_holder() is None
