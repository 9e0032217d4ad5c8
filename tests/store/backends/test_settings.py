"""Settings that cannot be honoured are refused by name, before any request, and without their secrets."""

import base64
import subprocess
import sys

import pytest

from berm.store.backends.table import open_backend
from tests.store.backends.places import failure

SECRET = "hunter2"
KEY = base64.b64encode(bytes(32)).decode()
ROLE = {"role_arn": "arn:aws:iam::123456789012:role/state"}
VALID = {
    "s3": {"bucket": "b", "key": "k", "region": "us-east-1"},
    "pg": {},
    "kubernetes": {"secret_suffix": "app", "host": "https://127.0.0.1:1"},
    "http": {"address": "http://127.0.0.1:1/state"},
    "gcs": {"bucket": "b", "access_token": SECRET},
    "azurerm": {"storage_account_name": "account", "container_name": "c", "key": "k"},
}
REFUSED = [
    ("s3", {"use_lock_file": True}, 'Did you mean "use_lockfile"?'),
    ("s3", {"region": None}, 'Set "region"'),
    ("s3", {"key": "/k"}, '"key" cannot start'),
    ("s3", {"secret_key": SECRET}, "must be set together"),
    ("s3", {"sse_customer_key": SECRET, "encrypt": True}, "32 bytes"),
    ("s3", {"sse_customer_key": KEY}, 'needs "encrypt = true"'),
    ("s3", {"sse_customer_key": KEY, "encrypt": True, "kms_key_id": "k"}, "Only one of"),
    ("s3", {"endpoints": {"sso": "x"}}, "endpoints.sso"),
    ("s3", {"endpoints": {"s3": "a"}, "endpoint": "b"}, "Only one of"),
    ("s3", {"assume_role": ROLE | {"duration": "5m"}}, "between 15m and 12h"),
    ("s3", {"assume_role": ROLE | {"sesion_name": "x"}}, 'Did you mean "session_name"?'),
    ("s3", {"assume_role": ROLE, **ROLE}, 'beside "assume_role"'),
    ("s3", {"assume_role_with_web_identity": ROLE}, "exactly one of"),
    ("s3", {"retry_mode": "legacy"}, '"retry_mode"'),
    ("pg", {"conn_str": f"postgres://u:{SECRET}%zz@127.0.0.1/db"}, "not a connection string"),
    ("pg", {"conn_str": f"postgres://u:a@{SECRET}@127.0.0.1/db"}, "not a connection string"),
    ("kubernetes", {"host": None}, "No cluster is named"),
    ("kubernetes", {"secret_suffix": "a-part-1"}, "piece of a large state"),
    ("kubernetes", {"config_path": "missing"}, '"config_path"'),
    ("kubernetes", {"config_context": "other"}, 'no context "other"'),
    ("kubernetes", {"exec": [{"command": "x"}]}, 'Set "api_version"'),
    ("http", {"lock_address": f"ftp://u:{SECRET}@127.0.0.1"}, '"lock_address" must be a URL'),
    ("http", {"headers": {"Authorization": SECRET}, "username": "u"}, "cannot have authorization"),
    ("http", {"client_private_key_pem": SECRET}, "must both be given"),
    ("http", {"client_ca_certificate_pem": SECRET}, "not valid PEM"),
    ("gcs", {"encryption_key": SECRET}, "32 bytes"),
    ("gcs", {"encryption_key": KEY, "kms_encryption_key": "k"}, "Only one of"),
    ("azurerm", {"access_key": SECRET}, "not in base64"),
    ("azurerm", {"storage_account_name": "a.b/c"}, "lowercase letters"),
    ("azurerm", {"msi_endpoint": "x"}, '"msi_endpoint"'),
]


@pytest.mark.parametrize(("type", "settings", "expected"), REFUSED)
def test_refused(type, settings, expected, tmp_path):
    message = failure(open_backend, type, VALID[type] | settings, directory=tmp_path, environment={})
    assert expected in message
    assert SECRET not in message


@pytest.mark.parametrize(
    ("type", "module", "extra"),
    [
        ("s3.chain", "botocore", "aws"),
        ("pg", "psycopg", "pg"),
        ("azurerm", "azure", "azure"),
    ],
)
def test_a_missing_extra_is_named(type, module, extra):
    script = f"import sys; sys.modules['{module}'] = None; import berm.store.backends.{type}"
    assert (
        f"pip install '.[{extra}]'"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
