"""The one table of what is fuzzed. For any bytes, a reader must return or raise `BermError`."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from berm import BermError
from tools.fuzz import documents, language, stored
from tools.fuzz.seeds import cases, files, strings


class Target(Struct, frozen=True):
    read: Callable[[bytes, Path], object]
    """Gets the input and an empty folder."""
    seeds: Callable[[], list[bytes]]

    def accepts(self, data):
        with tempfile.TemporaryDirectory(prefix="berm-fuzz-") as folder:
            try:
                self.read(data, Path(folder))
            except BermError as failure:
                str(failure)  # Its places must be ones that can be shown.
                return False
        return True


def _syntax():
    return [*files("*.tf"), *strings("hcl", "=")]


def _expressions():
    return cases("lang/functions/cases/*.txt", rb"\n    .+\n") + strings("lang", r"[(\[{?]") + strings("hcl", r"[(\[?]")


def _modules():
    return [
        *cases("sources/terraform/problems.txt", rb"(?m)^(?:===|---) .*\n"),
        *strings("sources/terraform", r"\{"),
        *strings("engine", 'resource "terraform_data'),
    ]


def _plannable():
    scenarios = cases("engine/scenarios/*.txt", rb"(?m)^(?:==|--|\$|differs:) .*\n")
    return [each for each in scenarios + strings("engine", r"\{") if b"terraform_data" in each]


def _manifests():
    return strings("kubernetes", "apiVersion.*:") + files("worker.yaml", "ack.yaml", "bucket.yaml")


def _templates():
    return strings("aws", "Resources.*:") + files("template.yaml", "legacy.json")


TARGETS = {
    "native": Target(language.native, _syntax),
    "json": Target(language.json_syntax, lambda: strings("hcl", r'^[\[{]"?') + strings("sources", r'^\{"')),
    "template": Target(language.template, lambda: strings("hcl", r"[$%]\{") + strings("lang", r"[$%]\{")),
    "expression": Target(language.expression, _expressions),
    "fmt": Target(language.fmt, _syntax),
    "tfvars": Target(language.variables, lambda: strings("hcl", r'^a = |^\{"') + strings("sources", r"^\w+ = ")),
    "module": Target(language.module, _modules),
    "plan": Target(language.plan, _plannable),
    "test-file": Target(language.test_file, lambda: strings("testing", r'run "|mock_provider')),
    "address": Target(documents.address, lambda: strings("model", r"^\S+[./]") + strings("install", r"^\S+/\S+$")),
    "version": Target(documents.version, lambda: strings("model", r"\d\.\d")),
    "state": Target(stored.state, lambda: stored.state_seeds() + strings("store", '"version"')),
    "planned-state": Target(stored.planned_state, stored.state_seeds),
    "encrypted-state": Target(stored.encrypted, stored.encrypted_seeds),
    "journal": Target(stored.journal, lambda: stored.framed_seeds("journal")),
    "history": Target(stored.history, lambda: stored.framed_seeds("history")),
    "saved-plan": Target(stored.saved_plan, stored.plan_seeds),
    "lock-file": Target(documents.lock_file, lambda: strings("install", r'provider "\w+\.\w+')),
    "cli-config": Target(documents.cli_configuration, lambda: strings("install", r"credentials|_mirror|_dir|host ")),
    "wire": Target(documents.wire, documents.wire_seeds),
    "msgpack": Target(documents.msgpack, lambda: documents.msgpack_seeds(cases("lang/*/cases/coll*", rb"\n    .+\n"))),
    "kubernetes": Target(documents.kubernetes, _manifests),
    "cloudformation": Target(documents.cloudformation, _templates),
    "arm": Target(documents.arm, lambda: files("azuredeploy.json")),
    "bicep": Target(documents.bicep, lambda: files("*.bicep") + strings("arm", r"(?m)^(param|resource) \w+ [\w']")),
    "fleet-data": Target(documents.fleet_data, lambda: _manifests() + _templates() + files("azuredeploy.json")),
}
