"""One configuration's trial: apply it, edit its inputs, make that apply fail last, and ask OpenTofu what is left."""

import re
from collections import Counter

from msgspec import Struct

from tools.configurations import SOURCE_SUFFIXES
from tools.rollback_corpus.failure import MESSAGE, failing_last, rollback_lines

# Each edit lengthens the string literals of some arguments in the root module. Capitalised arguments are tags.
EDITS = {
    "values": r"[ ]*(?:description|value|default|content|[A-Z]\w*)",
    "names": r"[ ]{0,2}name",
}
_FIXED = r'(?!default"|arn:|[a-z]{2}-[a-z]+-\d")'
_COMMENT = re.compile(r"^/\*.*?\*/", re.MULTILINE | re.DOTALL)
_QUOTED = 240
_BLOCK = re.compile(r'^(?:module "([\w-]+)"|resource "(\w+)" "([\w-]+)")', re.MULTILINE)


class Verdict(Struct):
    results: Counter
    listed: dict[str, str]
    """Why each address was not put back, as Berm says."""
    differing: set[str]
    """What OpenTofu would change, to have the original configuration again."""
    output: str
    early_error: str
    """Set if the edit itself made the apply fail, before the last step."""

    @property
    def is_right(self):
        return self.differing == self.listed.keys()


def run_trial(berm, tofu, arguments, edit):
    """Both commands are in one fresh copy of the configuration."""
    sources = (path for path in berm.directory.iterdir() if path.name.endswith(SOURCE_SUFFIXES))
    files = {path.name: path.read_text(encoding="utf-8") for path in sources}
    berm.init()
    berm.apply(*arguments)

    pattern = re.compile(rf'^({EDITS[edit]} *= *"{_FIXED}.*)"(,?)$', re.MULTILINE)
    berm.write({name: pattern.sub(r'\1-b"\2', text) for name, text in files.items()})
    blocks = (found for text in files.values() for found in _BLOCK.findall(_COMMENT.sub("", text)))
    addresses = [f"module.{module}" if module else f"{type_name}.{name}" for module, type_name, name in blocks]
    berm.write({"failing_last.tf": failing_last(addresses)})
    process = berm.apply("-allow-data-loss", *arguments, status=1)
    output = process.stdout + process.stderr
    early_error = "" if MESSAGE in process.stderr else " ".join(process.stderr.split())[:_QUOTED]
    if kept := re.search(r"To undo it, run: berm rollback (\S+)", process.stdout):
        process = berm("rollback", "-no-color", "-auto-approve", *arguments, kept[1], status=None)
        output += process.stdout + process.stderr

    berm.write(files)
    (berm.directory / "failing_last.tf").unlink()
    lines = rollback_lines(process.stdout)
    listed = {address: ": ".join(line) for address, line in lines.items() if line[0] not in ("restored", "removed")}
    results = Counter(result for result, _ in lines.values())
    return Verdict(results, listed, _differing(tofu, arguments), output, early_error)


def _differing(tofu, arguments):
    tofu.init()
    plan = tofu.plan_json(*arguments)
    changes = (each for each in plan.get("resource_changes", ()) if each["mode"] == "managed")
    differing = {each["address"] for each in changes if each["change"]["actions"] != ["no-op"]}
    outputs = (name for name, each in plan.get("output_changes", {}).items() if each["actions"] != ["no-op"])
    return differing or {f"output.{name}" for name in outputs}
