"""Backend blocks as users write them reach each backend through the command."""

import json

from tests.store.memory import ids

RESOURCE = 'resource "terraform_data" "a" {}\n'


def test_apply_stores_its_state(place, berm):
    berm = place.configure(berm, RESOURCE)
    berm.init()
    berm.apply()
    assert list(ids(place.store().read())) == ["a"]
    assert place.store().lock_holder() is None


def test_a_nested_block_is_a_setting(kubernetes, berm):
    cluster = kubernetes.server
    berm.write(f"""{RESOURCE}
        terraform {{
          backend "kubernetes" {{
            secret_suffix = "{kubernetes.settings["secret_suffix"]}"
            host          = "{cluster.url}"
            insecure      = true
            labels        = {{ team = "a", tier = 1 }}
            exec {{
              api_version = "client.authentication.k8s.io/v1beta1"
              command     = "echo"
              args        = [{json.dumps(json.dumps({"status": {"token": cluster.token}}))}]
            }}
          }}
        }}
    """)
    berm.init()
    assert berm.apply().stderr == ""
    assert list(ids(kubernetes.store().read())) == ["a"]
