"""Decides which keys protect what. With no key anywhere, this costs one failed file look-up.

The `encryption` block, merged with TF_ENCRYPTION, comes first, then BERM_PASSPHRASE, then the key file. The first that
has a key writes. The later ones are still tried for reading, so moving up from one to another needs no fallback.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from berm.diagnostics import BermError, SourceFile, error
from berm.hcl.ast import Body, Expression
from berm.store.encryption import key_file
from berm.store.encryption.cipher import PLAINTEXT, Cipher, Method
from berm.values.core import Value

if TYPE_CHECKING:
    from berm.store.encryption.blocks import Target

_ENVIRONMENT_BLOCK = "TF_ENCRYPTION"
_PASSPHRASE = "BERM_PASSPHRASE"


class Encryption(Struct, frozen=True):
    state: Cipher = PLAINTEXT
    """Also for the backup, the journal and the history."""
    plan: Cipher = PLAINTEXT
    other_remote_states: Cipher = PLAINTEXT
    named_remote_states: Mapping[str, Cipher] = {}
    source: str = ""
    """Where the state's key comes from, in words. Empty if it has none."""
    is_enforced: bool = False

    @property
    def has_key(self) -> bool:
        return self.state.encrypts

    def remote_state(self, name: str) -> Cipher:
        """`name` is a `terraform_remote_state` as the block names it: `name`, `module.name` or `module.name[0]`."""
        return self.named_remote_states.get(name, self.other_remote_states)


def configure_encryption(
    body: Body | None, *, evaluate: Callable[[Expression], Value], environment: Mapping[str, str], directory: Path
) -> Encryption:
    """Gets no key: the ciphers do that when they are first used."""
    passphrases = {_PASSPHRASE: environment.get(_PASSPHRASE), key_file.NAME: key_file.read_passphrase(directory)}
    own = {source: _berm_method(source, passphrase) for source, passphrase in passphrases.items() if passphrase}
    text = environment.get(_ENVIRONMENT_BLOCK, "").strip()
    targets: dict[str, Target] = {}
    with _never_quoting_the_environment():
        if bodies := [*([body] if body else []), *([_parse(text)] if text else [])]:
            from berm.store.encryption.blocks import Declarations

            targets = Declarations(bodies, evaluate, environment, directory).targets
        # Berm's own keys have no place to declare a fallback, so they take over a plain state as it is.
        implied = Cipher([*own.values(), None])
        state = _cipher(targets.get("state"), implied)
        declares_key = "state" in targets and targets["state"].has_method
        return Encryption(
            state,
            _cipher(targets.get("plan"), state),
            _cipher(targets.get("default"), implied),
            {name.partition(".")[2]: _cipher(target, implied) for name, target in targets.items() if "." in name},
            "" if not state.encrypts else "the encryption configuration" if declares_key else next(iter(own)),
            "state" in targets and targets["state"].enforced,
        )


def _cipher(target: Target | None, otherwise: Cipher) -> Cipher:
    if target is None:
        return otherwise
    keyed = [method for method in otherwise.methods if method]
    if target.has_method:
        methods = [target.method, *target.fallbacks, *keyed]
    elif target.enforced and not otherwise.encrypts:
        detail = f"No method is given here or in {_ENVIRONMENT_BLOCK}, and {_PASSPHRASE} is not set."
        raise error("Encryption is enforced but not configured", detail, target.span)
    else:
        methods = [*(keyed if target.enforced else otherwise.methods), *target.fallbacks]
    if target.enforced and None in methods:
        detail = 'With `enforced`, neither the method nor a fallback may be "unencrypted".'
        raise error("Unencrypted method is forbidden", detail, target.span)
    return Cipher(methods)


def _berm_method(source: str, passphrase: str) -> Method:
    from berm.store.encryption.aes_gcm import AesGcm
    from berm.store.encryption.pbkdf2 import SHORTEST_PASSPHRASE, Pbkdf2, Settings

    if len(passphrase) < SHORTEST_PASSPHRASE:
        raise error("Passphrase too short", f"{source} needs at least {SHORTEST_PASSPHRASE} characters.")
    return AesGcm(source, Pbkdf2(key_file.PROVIDER, Settings(passphrase)))


def _parse(text: str) -> Body:
    from berm.hcl.json_syntax import parse_json_file
    from berm.hcl.parser import parse_file

    return (parse_json_file if text.startswith("{") else parse_file)(SourceFile(_ENVIRONMENT_BLOCK, text + "\n"))


@contextmanager
def _never_quoting_the_environment() -> Iterator[None]:
    """A diagnostic with a span is shown with its source line, which here may hold a passphrase."""
    try:
        yield
    except BermError as failure:
        raise BermError(
            *(
                replace(problem, span=None, detail=f"Line {span.line} of {_ENVIRONMENT_BLOCK}: {problem.detail}")
                if (span := problem.span) and span.source.name == _ENVIRONMENT_BLOCK
                else problem
                for problem in failure.diagnostics
            )
        ) from None
