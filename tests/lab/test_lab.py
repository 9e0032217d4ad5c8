"""The lab's own promises, on which other tests rely."""

import pytest

from tests.lab.commands import Command, CommandFailed


def test_developer_settings_do_not_leak(lab, monkeypatch):
    monkeypatch.setenv("TF_VAR_name", "mine")
    monkeypatch.setenv("AWS_PROFILE", "production")
    assert not {"TF_VAR_name", "AWS_PROFILE"} & lab.environment().keys()


def test_runner_checks_the_exit_code_and_ends_a_hung_program(lab, tmp_path):
    shell = Command("/bin/sh", tmp_path, lab.bare_environment())
    assert shell("-c", "cat; exit 2", input="typed", status=2).stdout == "typed"
    with pytest.raises(CommandFailed, match="exited with 3, not 0\nbroken"):
        shell("-c", "echo broken >&2; exit 3")
    shell.timeout = 0.2
    with pytest.raises(CommandFailed, match="took over"):
        shell("-c", "sleep 600 & wait")


def test_moto_resets_to_the_same_default_network(moto):
    def default_vpcs():
        moto.reset(["eu-west-1"])
        return [vpc["VpcId"] for vpc in moto.client("ec2", "eu-west-1").describe_vpcs()["Vpcs"]]

    moto.client("s3").create_bucket(Bucket="left-over")
    assert default_vpcs() == default_vpcs()
    assert moto.client("s3").list_buckets()["Buckets"] == []


def test_opentofu_keeps_state_in_postgres(tofu, postgres):
    tofu.write('terraform {\n  backend "pg" {}\n}\noutput "answer" { value = 42 }\n')
    tofu.init(f"-backend-config=conn_str={postgres.url}")
    tofu.apply()
    assert postgres.sql("SELECT data::json #>> '{outputs,answer,value}' FROM terraform_remote_state.states") == "42"


def test_terraform_reaches_the_cluster(terraform, kube):
    terraform.write('resource "kubernetes_config_map_v1" "a" {\n  metadata { name = "lab" }\n  data = { k = "v" }\n}\n')
    terraform.init()
    terraform.apply()
    assert kube.request("GET", "/api/v1/namespaces/default/configmaps/lab")[1]["data"] == {"k": "v"}
