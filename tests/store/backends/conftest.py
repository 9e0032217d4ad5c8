"""Each backend as a `Place`, and `place` for the tests that every one of them must pass."""

import secrets
from contextlib import closing

import pytest

from tests.lab import azure as azure_lab
from tests.lab.gcs import TOKEN, Gcs
from tests.lab.http_state import StateServer
from tests.store.backends.places import Place

PLACES = ("local", "s3", "s3_dynamodb", "pg", "kubernetes", "http", "gcs", "azurerm")


@pytest.fixture(params=PLACES)
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def local(tmp_path):
    settings = {"path": str(tmp_path / "shared.tfstate"), "workspace_dir": str(tmp_path / "workspaces")}
    return Place("local", settings, {}, tmp_path)


@pytest.fixture
def s3(moto_server, tmp_path):
    bucket = f"states-{secrets.token_hex(4)}"
    moto_server.client("s3").create_bucket(Bucket=bucket)
    settings = {"bucket": bucket, "key": "app/terraform.tfstate", "use_lockfile": True, "use_path_style": True}
    with closing(Place("s3", settings, moto_server.env, tmp_path, moto_server)) as place:
        yield place


@pytest.fixture
def s3_dynamodb(s3):
    s3.settings |= {"use_lockfile": False, "dynamodb_table": s3.settings["bucket"]}
    s3.server.client("dynamodb").create_table(
        TableName=s3.settings["bucket"],
        KeySchema=[{"AttributeName": "LockID", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "LockID", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    return s3


@pytest.fixture
def pg(postgres, tmp_path):
    with closing(Place("pg", {"conn_str": postgres.url}, {}, tmp_path, postgres)) as place:
        yield place


@pytest.fixture
def kubernetes(kube, tmp_path):
    settings = {"secret_suffix": f"app{secrets.token_hex(4)}", "config_path": str(kube.kubeconfig)}
    with closing(Place("kubernetes", settings, {}, tmp_path, kube)) as place:
        yield place


@pytest.fixture
def http(tmp_path):
    with StateServer() as server, closing(Place("http", server.settings, {}, tmp_path, server)) as place:
        place.settings["retry_wait_min"] = 0
        yield place


@pytest.fixture
def gcs(tmp_path):
    with Gcs() as server:
        settings = server.settings | {"prefix": "team/app", "access_token": TOKEN}
        with closing(Place("gcs", settings, server.env, tmp_path, server)) as place:
            yield place


@pytest.fixture(scope="session")
def azure(lab):
    with azure_lab.run_azure(lab) as cloud:
        yield cloud


@pytest.fixture
def azure_container(azure):
    azure.requests.clear()
    with azure.new_container() as container:
        yield container


@pytest.fixture
def azurerm(azure, azure_container, tmp_path):
    settings = azure.settings(azure_container) | {"access_key": azure_lab.KEY}
    with closing(Place("azurerm", settings, azure.env, tmp_path, azure)) as place:
        yield place
