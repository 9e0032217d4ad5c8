import base64
import json
import os
import subprocess
import sys

import pytest

from berm.diagnostics import BermError
from berm.store.encryption import key_file, pbkdf2
from berm.store.encryption.conversion import decrypt_state, encrypt_state
from tests.store.encryption.keyed import (
    SECRET,
    configure,
    declare,
    passphrase,
    plaintext_files,
    round_trip_with,
    using,
)
from tests.store.memory import apply, create, ids, local_backend, local_store, store_things

A = passphrase("a") + using("a")
PLAIN = 'method "unencrypted" "plain" {}\n'
LONG = "a passphrase that is long enough"

# Every call makes a new key, and keeps it in the metadata.
PROGRAM = """
import base64, json, os, sys
print('{"magic":"OpenTofu-External-Key-Provider","version":1}', flush=True)
stored = json.load(sys.stdin)["external_data"]
key = base64.b64encode(os.urandom(32)).decode()
keys = {"encryption_key": key} | ({"decryption_key": stored["key"]} if stored else {})
print(json.dumps({"keys": keys, "meta": {"external_data": {"key": key}}}))
"""
EXTERNAL = declare("external", "e", f'command = ["{sys.executable}", "keys.py"]')


@pytest.fixture
def derivations(monkeypatch):
    """Counts derivations, and makes them quick."""
    calls, derive = [], pbkdf2.pbkdf2_hmac

    def quick(name, secret, salt, iterations, length):
        calls.append(salt)
        return derive(name, secret, salt, 1, length)

    monkeypatch.setattr(pbkdf2, "pbkdf2_hmac", quick)
    return calls


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def fill(store):
    """Puts a secret in the state, its backup, the history and a journal."""
    store_things(store, a=SECRET)
    store.add_history("first", SECRET.encode())
    apply(store, lambda run: create(run, "b"))
    apply(store, lambda run: create(run, "c", SECRET), finish=False)


@pytest.mark.parametrize(
    "block",
    [
        A,
        passphrase("a", more='hash_function = "sha256"\nkey_length = 16\nencrypted_metadata_alias = "x"') + using("a"),
        A.replace("{ keys = key_provider.pbkdf2.a }", "{\nkeys = key_provider.pbkdf2.a\naad = [1, 2, 255]\n}"),
        EXTERNAL + using("e"),
        EXTERNAL + declare("pbkdf2", "c", "chain = key_provider.external.e\niterations = 200000") + using("c"),
    ],
    ids=["pbkdf2", "options", "aad", "external", "chain"],
)
def test_opentofu_and_berm_read_each_other(tofu, block):
    tofu.write({"keys.py": PROGRAM})
    round_trip_with(tofu, block)


def test_encrypt_and_decrypt(tmp_path, tofu):
    backend = local_backend(tmp_path)
    fill(local_store(tmp_path))
    fill(local_store(tmp_path, workspace="dev"))
    (tmp_path / "errored.tfstate").write_bytes(local_store(tmp_path).pull())
    assert len(plaintext_files(tmp_path)) == 9

    text = encrypt_state(backend, lambda: configure(tmp_path), directory=tmp_path)
    assert plaintext_files(tmp_path) == []
    assert (tmp_path / key_file.NAME).stat().st_mode & 0o777 == 0o600
    assert len(tofu("state", "list", env={"TF_ENCRYPTION": text}).stdout.split()) == 3
    assert key_file.ensure(tmp_path) == text

    assert decrypt_state(backend, configure(tmp_path), directory=tmp_path) == []
    assert not configure(tmp_path).has_key
    assert local_store(tmp_path, workspace="dev").read_history("first") == SECRET.encode()
    assert len(tofu("state", "list").stdout.split()) == 3


def test_a_held_lock_makes_no_key(tmp_path):
    with local_store(tmp_path).locked("test"), pytest.raises(BermError, match="state lock"):
        encrypt_state(local_backend(tmp_path), lambda: configure(tmp_path), directory=tmp_path)
    assert contents(tmp_path) == {}


def test_no_key_imports_no_cryptography(tmp_path, request):
    code = (
        "import sys, pathlib\nfrom tests.store.encryption.keyed import *\nfrom tests.store.memory import *\n"
        "here = pathlib.Path.cwd()\nstore_things(local_store(here, configure(here).state), a='1')\n"
        "assert 'cryptography' not in sys.modules"
    )
    env = os.environ | {"PYTHONPATH": str(request.config.rootpath)}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, check=True)


@pytest.mark.usefixtures("derivations")
class TestKeys:
    def test_every_file_is_sealed(self, tmp_path):
        encryption = configure(tmp_path, BERM_PASSPHRASE=LONG)
        fill(local_store(tmp_path, encryption.state))
        (tmp_path / "saved.plan").write_bytes(encryption.plan.seal(SECRET.encode()))
        assert (len(contents(tmp_path)), plaintext_files(tmp_path)) == (5, [])
        assert list(json.loads((tmp_path / "terraform.tfstate").read_bytes())["meta"]) == ["key_provider.pbkdf2.berm"]
        again = configure(tmp_path, BERM_PASSPHRASE=LONG)
        assert ids(local_store(tmp_path, again.state).read())["c"] == SECRET
        assert again.plan.open((tmp_path / "saved.plan").read_bytes(), "saved.plan") == SECRET.encode()

    def test_a_command_derives_once(self, tmp_path, derivations):
        for _ in range(2):
            fill(local_store(tmp_path, configure(tmp_path, A).state))
        assert derivations == derivations[:1] * 2

    @pytest.mark.parametrize(
        ("block", "message"),
        [
            (None, "encrypted with key_provider.pbkdf2.a, and no key is configured"),
            (passphrase("a", LONG) + using("a"), "is the wrong one, or the data was altered"),
            (passphrase("b") + using("b"), "encrypted with key_provider.pbkdf2.a, not key_provider.pbkdf2.b"),
        ],
        ids=["none", "wrong", "renamed"],
    )
    def test_without_the_key_nothing_changes(self, tmp_path, block, message):
        fill(local_store(tmp_path, configure(tmp_path, A).state))
        before = contents(tmp_path)
        store = local_store(tmp_path, configure(tmp_path, block).state)
        with pytest.raises(BermError, match=message):
            store_things(store, d="d")
        with pytest.raises(BermError, match=message):
            store.push(b'{"version": 4}', force=True)
        assert contents(tmp_path) == before

    @pytest.mark.parametrize(
        ("field", "change", "message"),
        [
            ("encrypted_data", lambda text: text[:40] + text[44:], "altered"),
            ("encrypted_data", lambda text: "", "altered"),
            ("encrypted_data", lambda text: "!", "is damaged"),
            ("serial", lambda serial: serial + 1, "differs from the one in its encrypted part"),
            ("encryption_version", lambda version: "v1", 'encryption version "v1"'),
            ("meta", lambda meta: dict.fromkeys(meta, base64.b64encode(b"{}").decode()), "metadata of its key"),
        ],
    )
    def test_an_altered_state(self, tmp_path, field, change, message):
        store = local_store(tmp_path, configure(tmp_path, A).state)
        store_things(store, a="1")
        envelope = json.loads((tmp_path / "terraform.tfstate").read_bytes())
        (tmp_path / "terraform.tfstate").write_text(json.dumps(envelope | {field: change(envelope[field])}))
        with pytest.raises(BermError, match=message):
            store.read()

    def test_a_plain_state_needs_a_fallback_under_a_block(self, tmp_path):
        fill(local_store(tmp_path))
        with pytest.raises(BermError, match="Unexpected unencrypted data"):
            local_store(tmp_path, configure(tmp_path, A).state).read()
        migrating = configure(tmp_path, PLAIN + passphrase("a") + using("a", "unencrypted.plain"))
        store_things(local_store(tmp_path, migrating.state))
        assert plaintext_files(tmp_path) == []

    def test_rotation_rewrites_an_unchanged_state_and_its_copies(self, tmp_path):
        old = local_store(tmp_path, configure(tmp_path, A).state)
        store_things(old, a="1")
        old.add_history("first", b"document")
        both = configure(tmp_path, passphrase("a") + passphrase("b") + using("b", "aes_gcm.a"))
        store_things(local_store(tmp_path, both.state))
        cipher = configure(tmp_path, passphrase("b") + using("b")).state
        assert ids(local_store(tmp_path, cipher).read()) == {"a": "1"}
        assert local_store(tmp_path, cipher).read_history("first") == b"document"
        assert json.loads(cipher.open((tmp_path / "terraform.tfstate.backup").read_bytes(), "backup"))["serial"] == 1

    def test_a_passphrase_takes_over_from_the_key_file(self, tmp_path):
        store_things(local_store(tmp_path), a="1")
        encrypt_state(local_backend(tmp_path), lambda: configure(tmp_path), directory=tmp_path)
        store_things(local_store(tmp_path, configure(tmp_path, BERM_PASSPHRASE=LONG).state))
        key_file.retire(tmp_path)
        encryption = configure(tmp_path, BERM_PASSPHRASE=LONG)
        (warning,) = decrypt_state(local_backend(tmp_path), encryption, directory=tmp_path)
        assert "Remove BERM_PASSPHRASE" in warning.detail
        assert ids(local_store(tmp_path).read()) == {"a": "1"}

    def test_the_environment_overrides_the_block(self, tmp_path):
        override = json.dumps(
            {
                "key_provider": {"pbkdf2": {"a": {"passphrase": LONG}}},
                "state": {"method": "${method.aes_gcm.a}"},
                "plan": {"method": "method.aes_gcm.a"},
            }
        )
        merged = configure(tmp_path, passphrase("a") + "state { enforced = true }", TF_ENCRYPTION=override)
        sealed = merged.state.seal(b"x")
        assert configure(tmp_path, passphrase("a", LONG) + using("a")).state.open(sealed, "") == b"x"
        with pytest.raises(BermError, match="enforced"):
            decrypt_state(local_backend(tmp_path), merged, directory=tmp_path)

    def test_remote_states(self, tmp_path):
        targets = using("a", target="default") + using("b", target='remote_state_data_source "m.net"')
        encryption = configure(tmp_path, f"{passphrase('a')}{passphrase('b')}remote_state_data_sources {{\n{targets}}}")
        assert not encryption.has_key
        assert b"pbkdf2.b" in encryption.remote_state("m.net").seal(b"")
        assert b"pbkdf2.a" in encryption.remote_state("other").seal(b"")
        assert configure(tmp_path, A).remote_state("other").open(b"plain", "") == b"plain"


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (declare("unheard", "a", ""), 'no "unheard" key provider'),
        ('method "external" "a" {}', 'no "external" method'),
        (passphrase("a", SECRET), '"passphrase" of key_provider.pbkdf2.a is not valid'),
        (declare("pbkdf2", "a", ""), 'either "passphrase" or "chain"'),
        (declare("pbkdf2", "a", "chain = key_provider.pbkdf2.a"), "leads back to it"),
        (A.replace("200000", "1000"), '"iterations"'),
        (passphrase("a", more="key_lenght = 1"), 'Did you mean "key_length"'),
        (passphrase("a") * 2, "already given"),
        (passphrase("a") + passphrase("b", more='encrypted_metadata_alias = "key_provider.pbkdf2.a"'), "stored as"),
        (passphrase("a") + using("b"), 'Did you mean "method.aes_gcm.a"'),
        ('method "aes_gcm" "a" {}', 'Set "keys"'),
        ("state { enforced = true }", "enforced but not configured"),
        ("plan { enforced = true }", "enforced but not configured"),
        (PLAIN + passphrase("a") + using("a", "unencrypted.plain", more="enforced = true"), "forbidden"),
        ("stat {}", 'Did you mean "state"'),
        (f'key_provider "pbkdf2" "a" {{ passphrase = "{SECRET} }}', "Line 1 of TF_ENCRYPTION"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_configurations(tmp_path, block, message):
    with pytest.raises(BermError) as failure:
        configure(tmp_path, TF_ENCRYPTION=block)
    assert message in str(failure.value)
    assert SECRET not in str(failure.value)
    assert all(problem.span is None for problem in failure.value.diagnostics)


def test_bad_keys_of_berms_own(tmp_path):
    with pytest.raises(BermError, match="BERM_PASSPHRASE needs at least 16"):
        configure(tmp_path, BERM_PASSPHRASE="short")
    text = key_file.ensure(tmp_path)
    (tmp_path / key_file.NAME).write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert key_file.read_passphrase(tmp_path) in text
    (tmp_path / key_file.NAME).write_text(text[:150])
    with pytest.raises(BermError, match="Invalid key file"):
        key_file.ensure(tmp_path)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (f"raise SystemExit('{SECRET}')", "ended with status 1"),
        (f"print('{SECRET}')", "does not follow version 1"),
        (PROGRAM.replace("urandom(32)", "urandom(5)"), "needs a key of 16, 24 or 32 bytes"),
    ],
    ids=["fails", "garbage", "short key"],
)
def test_bad_key_programs(tmp_path, program, message):
    (tmp_path / "keys.py").write_text(program)
    with pytest.raises(BermError, match=message) as failure:
        store_things(local_store(tmp_path, configure(tmp_path, EXTERNAL + using("e")).state))
    assert SECRET not in str(failure.value)
    assert not (tmp_path / "terraform.tfstate").exists()
