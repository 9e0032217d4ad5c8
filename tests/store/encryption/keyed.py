"""Encryption settings from text, as the tests of this folder write them."""

from berm.diagnostics import SourceFile
from berm.hcl.parser import parse_file
from berm.lang.compiler import constant
from berm.store.encryption.configuration import configure_encryption
from tests.store.memory import ids, local_store, store_things

SECRET = "hunter2-hunter2"


def configure(directory, block=None, **environment):
    body = None if block is None else parse_file(SourceFile("main.tf", block))
    return configure_encryption(body, evaluate=constant, environment=environment, directory=directory)


def declare(kind, name, settings):
    """A key provider, and a method of the same name that uses it."""
    return f"""
key_provider "{kind}" "{name}" {{
  {settings}
}}
method "aes_gcm" "{name}" {{ keys = key_provider.{kind}.{name} }}
"""


def passphrase(name, text=None, more=""):
    return declare("pbkdf2", name, f'passphrase = "{text or name * 16}"\niterations = 200000\n{more}')


def using(name, fallback=None, target="state", more=""):
    nested = f"fallback {{ method = method.{fallback} }}" if fallback else ""
    return f"{target} {{\nmethod = method.aes_gcm.{name}\n{nested}\n{more}\n}}\n"


def plaintext_files(directory):
    return [path.name for path in directory.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


def round_trip_with(tofu, block, **environment):
    """OpenTofu writes a state, Berm reads and changes it, and OpenTofu reads that."""
    tofu.write('resource "terraform_data" "a" {\n  input = var.secret\n}\nvariable "secret" {}')
    tofu.apply(f"-var=secret={SECRET}", env={"TF_ENCRYPTION": block})
    cipher = configure(tofu.directory, **environment, TF_ENCRYPTION=block).state
    assert ids(store_things(local_store(tofu.directory, cipher), b="b")).keys() == {"a", "b"}
    assert plaintext_files(tofu.directory) == []
    assert tofu("state", "list", env={"TF_ENCRYPTION": block}).stdout == "terraform_data.a\nterraform_data.b\n"
