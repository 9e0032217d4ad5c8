"""Feeds bytes to the readers of what Berm stores. Checksums are made to fit, so that a change gets past them."""

import os
import shutil
import tempfile
from functools import cache
from hashlib import sha256
from pathlib import Path

from berm import Options, Workspace
from berm.store.encryption.aes_gcm import AesGcm
from berm.store.encryption.cipher import Cipher
from berm.store.encryption.keys import ServedKeys
from berm.store.frames import frame, payloads
from berm.store.snapshots import open_snapshot
from berm.store.statefile import decode_state, encode_state
from tools.fuzz.language import workspace

_STATE = "terraform.tfstate"
_CONFIGURATION = b"""
resource "terraform_data" "a" {
  for_each = toset(["x"])
  input    = { list = [1.5, true, null], secret = sensitive("s") }
}
resource "terraform_data" "b" {
  count            = 1
  triggers_replace = terraform_data.a["x"].id
  provisioner "local-exec" { command = "cp -R terraform.tfstate.berm midway" }
}
output "a" { value = toset([{ a = tomap({ b = 1 }) }]) }
"""


class _FixedKey:
    def generate(self):
        return bytes(32), b"{}"

    def recover(self, stored):
        return bytes(32)


_CIPHER = Cipher([AesGcm("fixed", ServedKeys("fixed", _FixedKey()))])


@cache
def _applied():
    """The files of a directory after an apply, with the journal as it was just before the end."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "main.tf").write_bytes(_CONFIGURATION)
        options = Options(settings={"secrets": "plaintext"})
        with Workspace(folder, options, environment={"HOME": name, "PATH": os.defpath}) as opened:
            plan = opened.plan()
            opened.save_plan(plan, "plan")
            opened.apply(plan)
        shutil.copytree(folder / "midway", folder / f"{_STATE}.berm", dirs_exist_ok=True)
        paths = [folder / _STATE, folder / "plan", *sorted(folder.glob(f"{_STATE}.berm/*"))]
        return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def _file(part):
    return next((name, content) for name, content in _applied().items() if part in name)


def state_seeds():
    return [_applied()[_STATE]]


def state(data, _):
    """What can be read can be written and read again."""
    written = encode_state(decode_state(data, "input"))
    try:
        decode_state(written, "output")
    except Exception as failure:
        raise AssertionError("the state that was written cannot be read") from failure


def planned_state(data, folder):
    """Attributes and dependencies are looked at only when a plan needs them."""
    with workspace(folder, {"main.tf": _CONFIGURATION, _STATE: data.replace(b"remote_state", b"x")}) as opened:
        opened.plan()


def encrypted_seeds():
    return [_CIPHER.seal(each) for each in (*state_seeds(), b'{"version":4}')]


def encrypted(data, _):
    open_snapshot(data, _CIPHER, "input")


def framed_seeds(part):
    """The whole file, and each record."""
    content = _file(part)[1]
    return [content, *payloads(content, part)]


def _with_framed(part, data, folder, before=b""):
    content = data if data.startswith(b"BERM") else before + frame(data)
    return workspace(folder, {_STATE: _applied()[_STATE], _file(part)[0]: content})


def journal(data, folder):
    with _with_framed("journal", data, folder, before=_file("journal")[1]) as opened:
        encode_state(opened.state())


def history(data, folder):
    with _with_framed("history", data, folder) as opened:
        opened.history()


def plan_seeds():
    content = _applied()["plan"]
    return [content, content.partition(b"\n")[2]]


def saved_plan(data, folder):
    header = _applied()["plan"].partition(b"\n")[0].rpartition(b" ")[0]
    if not data.startswith(header[:4]):
        data = b"%s %s\n%s" % (header, sha256(data).hexdigest().encode(), data)
    with workspace(folder, {"plan": data}) as opened:
        opened.load_plan("plan")
