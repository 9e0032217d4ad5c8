"""Command-line flags as Go reads them: `-name`, `--name`, `-name=value`, `-name value` and `-switch=false`.

No library does that: argparse and click have no switch that takes `=false` but never the next word, and importing
either would be a tenth of the time that `berm version` may take. Unlike in Go, flags may also follow operands.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


def boolean(text: str) -> bool:
    if text.lower() not in ("1", "t", "true", "0", "f", "false"):
        raise ValueError("true or false")
    return text.lower() in ("1", "t", "true")


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
        raise ValueError("a whole number above zero")
    return int(text)


def duration(text: str) -> float:
    """In seconds."""
    import re

    part = r"(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)"
    if text != "0" and not re.fullmatch(f"(?:{part})+", text):
        raise ValueError("a duration such as 30s or 1m30s")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(part, text))


def one_of(*choices: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if text not in choices:
            raise ValueError(" or ".join(map(repr, choices)))
        return text

    return check


class Flag:
    """`usage` is how help shows it. `-lock=false` is a switch that is on unless turned off, `-json` one that is off,
    and `-out=FILE`, with a placeholder in capitals, takes a value. A flag with no `help` is not listed.
    """

    def __init__(
        self,
        usage: str,
        help: str,
        parse: Callable[[str], Any] | None = None,
        *,
        default: Any = None,
        repeats: bool = False,
    ) -> None:
        self.usage, self.help, self.repeats = usage, help, repeats
        self.name, _, shown = usage[1:].partition("=")
        self.is_switch = shown in ("", "false")
        self.parse = parse or (boolean if self.is_switch else str)
        self.default = default if default is not None else shown == "false" if self.is_switch else ""


def refused(usage: str, reason: str) -> Flag:
    """A peer's flag that Berm does not have. Leaving such a switch as it is by default is harmless."""
    flag = Flag(usage, "")

    def refuse(text: str) -> bool:
        if flag.is_switch and boolean(text) == flag.default:
            return bool(flag.default)
        raise usage_error(f"The option -{flag.name} is not supported", reason)

    flag.parse = refuse
    return flag


class Arguments:
    def __init__(self, flags: Sequence[Flag], words: Sequence[str], command: str) -> None:
        self._flags = {flag.name: flag for flag in flags}
        self._command = command
        self.given: list[tuple[str, Any]] = []
        """Each flag's name and value, in order."""
        self.operands: list[str] = []
        remaining = iter(words)
        for word in remaining:
            if word == "--":
                self.operands += remaining
            elif word == "-" or not word.startswith("-"):
                self.operands.append(word)
            else:
                name, equals, text = word[1:].removeprefix("-").partition("=")
                flag = self._flag(name)
                self._add(flag, text if equals else "true" if flag.is_switch else next(remaining, None))

    def __getitem__(self, name: str) -> Any:
        """A list for a flag that repeats; for any other, its last value or its default."""
        flag = self._flags[name]
        values = [value for given, value in self.given if given == name]
        return values if flag.repeats else values[-1] if values else flag.default

    def get(self, name: str, otherwise: Any = None) -> Any:
        """For a flag that only some commands have."""
        return self[name] if name in self._flags else otherwise

    def check_operands(self, usage: str) -> None:
        """`usage` is like `SOURCE [DESTINATION]` or `[ADDRESS...]`."""
        names = usage.split()
        required = [name for name in names if not name.startswith("[")]
        line = f"Usage: berm {self._command} [options] {usage}".rstrip()
        if len(self.operands) < len(required):
            raise usage_error("Missing argument", f"{required[len(self.operands)].rstrip('.')} is required. {line}")
        if len(self.operands) > len(names) and "..." not in usage:
            hint = 'To work in another directory, use "berm -chdir=DIR". A switch is turned off as -name=false.'
            raise usage_error("Too many command line arguments", f"{line}\n{hint}")

    def _flag(self, name: str) -> Flag:
        if name not in self._flags:
            from berm.diagnostics import did_you_mean

            hint = did_you_mean(f"-{name}", [f"-{known}" for known in self._flags])
            if name == "chdir":
                hint = " It goes before the command."
            detail = f'"berm {self._command}" has no option -{name}.{hint} See "berm {self._command} -help".'
            raise usage_error("Unknown option", detail)
        return self._flags[name]

    def _add(self, flag: Flag, text: str | None) -> None:
        if text is None:
            raise usage_error("Missing option value", f"-{flag.name} needs a value: {flag.usage}.")
        try:
            self.given.append((flag.name, flag.parse(text)))
        except ValueError as expected:
            raise usage_error("Invalid option value", f'-{flag.name} takes {expected}, not "{text}".') from None


def usage_error(summary: str, detail: str) -> Exception:
    """The error type is imported only now, since it brings msgspec with it."""
    from berm.diagnostics import error

    return error(summary, detail)
