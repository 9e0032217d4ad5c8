"""The entry point: finds the command, starts providers before anything heavy is imported, and ends the process."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module

from berm.cli import table
from berm.cli.call import Call
from berm.cli.flags import Arguments, usage_error
from berm.cli.shared_flags import EVERYWHERE
from berm.cli.terminal import Terminal

CRASHED = 11
"""The exit code for a bug in Berm, as in the peers."""
_HELP = frozenset({"-h", "-help", "--help"})
_VERSION = frozenset({"-v", "-version", "--version"})
_STOP_NOTICES = (
    "Interrupt received. Waiting for running calls to finish; interrupt again to have the providers end them.",
    "Second interrupt received. Stopping the providers; interrupt again to exit at once.",
)


def run() -> None:
    if sys.getfilesystemencoding() != "utf-8" and not sys.flags.utf8_mode:
        # Names and arguments are UTF-8 in any locale, as in the peers. Python settles that only as it starts.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # Locals can chain hundreds deep. A run keeps most of what it allocates, so frequent collections find nothing.
    sys.setrecursionlimit(10_000)
    gc.set_threshold(200_000, 20, 100)
    _prepare_streams()
    status = main(sys.argv[1:], dict(os.environ))
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Everything is closed by now, and freeing a large plan object by object can take seconds.
    os._exit(status)


def main(words: Sequence[str], environment: Mapping[str, str]) -> int:
    call = Call(environment, Terminal(environment, no_color=not {"-no-color", "--no-color"}.isdisjoint(words)))
    _handle_signals(call)
    try:
        try:
            status = _dispatch(call, list(words))
            call.terminal.write("")  # Progress is written without complaint, so a full disk shows only now.
            return status
        finally:
            call.close()
    except KeyboardInterrupt:
        call.terminal.write_error("\nInterrupted.\n")
        return 1
    except BaseException as failure:
        from berm.cli.failures import report_failure

        return 1 if report_failure(call, failure) else CRASHED


def _dispatch(call: Call, words: list[str]) -> int:
    if "COMP_LINE" in call.environment:
        from berm.cli.completion import complete

        return complete(call)
    leading = _take_global_options(call, words)
    if leading & {"-install-autocomplete", "-uninstall-autocomplete"}:
        from berm.cli.completion import install

        return install(call, "-install-autocomplete" in leading)
    name, words = _find_command(words)
    before_operands = words[: words.index("--")] if "--" in words else words
    wants_help = bool(_HELP & {*leading, *before_operands})
    # `reconcile statu` is a mistyped command, since no command that has subcommands takes an operand.
    is_mistyped = bool(words and table.subcommands(name)) and not words[0].startswith("-")
    if wants_help or is_mistyped or name not in table.COMMANDS:
        from berm.cli.help import show_help

        return show_help(call.terminal, name, words, wants_help)
    if name in table.USING_PROVIDERS:
        _start_providers(call)
    if call.environment.keys() & {"TF_LOG", "TF_LOG_CORE", "TF_LOG_PROVIDER"}:
        from berm.cli.logs import start_logging

        start_logging(call.environment, name)
    if name != "version":
        _import_msgspec()
    command = import_module(table.module_name(name))
    words = [*_words_from_environment(call.environment, name), *(leading & {"-no-color"}), *words]
    if name != "version":
        _require_text(words)
    call.flags = Arguments((*command.FLAGS, *EVERYWHERE), words, name)
    call.terminal = Terminal(call.environment, call.flags["no-color"])
    call.flags.check_operands(command.OPERANDS)
    return command.run(call)


def _require_text(words: Sequence[str]) -> None:
    """Such bytes could not be written to a state or a report. An argument may be secret, so it is not quoted."""
    for what, text in (("An argument", "".join(words)), ("The working directory's path", os.getcwd())):
        if not text.isascii() and any("\ud800" <= each <= "\udfff" for each in text):
            raise usage_error("Invalid character encoding", f"{what} is not valid UTF-8.")


def _take_global_options(call: Call, words: list[str]) -> set[str]:
    """Removes the options before the command from `words`, and acts on `-chdir`."""
    leading = set()
    while words and words[0].startswith("-"):
        word = words.pop(0)
        option, equals, directory = ("-" + word.lstrip("-")).partition("=")
        if option == "-chdir":
            _change_directory(call, directory if equals or not words else words.pop(0))
        elif option in _VERSION:
            words[:] = ["version", "-as-peer", *words[words[:1] == ["version"] :]]
        elif option in {*_HELP, "-no-color", "-install-autocomplete", "-uninstall-autocomplete"}:
            leading.add(option)
        else:
            raise usage_error(
                "Unknown option", f'Only -chdir, -help and -version go before the command, not "{option}".'
            )
    return leading


def _change_directory(call: Call, directory: str) -> None:
    try:
        call.started_in = call.started_in or os.getcwd()
        os.chdir(directory)
    except OSError as cause:
        raise usage_error("Invalid -chdir option", f'Cannot work in "{directory}": {cause.strerror}.') from cause


def _find_command(words: list[str]) -> tuple[str, list[str]]:
    """The longest name that the words start with, or else the first word, and the words that remain."""
    pair = " ".join(words[:2])
    pair = table.ALIASES.get(pair, pair)
    return (pair, words[2:]) if pair in table.COMMANDS else ("".join(words[:1]), words[1:])


def _words_from_environment(environment: Mapping[str, str], command: str) -> list[str]:
    words = []
    for variable in ("TF_CLI_ARGS", f"TF_CLI_ARGS_{command.replace(' ', '_').replace('-', '_')}"):
        if (text := environment.get(variable)) and command != "version":
            import shlex

            try:
                words += shlex.split(text)
            except ValueError as cause:
                raise usage_error(f"Invalid {variable}", f"It cannot be split into arguments: {cause}.") from None
    return words


def _start_providers(call: Call) -> None:
    from berm.install.layout import installed_executables
    from berm.workspace.places import cache_directory, data_directory

    if executables := installed_executables(data_directory(call.environment), cache_directory(call.environment)):
        from berm.providers.plugin.launch import Launcher

        call.launcher = Launcher(".", call.environment)
        for executable in executables:
            call.launcher.prelaunch(executable)


def _import_msgspec() -> None:
    """It prefers a backport of `typing` that Python 3.11 does not need, and that costs a tenth of a small command."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            import_module("msgspec")
        finally:
            del sys.modules["typing_extensions"]


def _handle_signals(call: Call) -> None:
    notices = iter(_STOP_NOTICES)

    def stop(number: int, _: object) -> None:
        if not call.interrupt():
            raise KeyboardInterrupt(number)
        notice = next(notices, None)
        call.notify(notice or "Exiting. The next command takes up the journal.", is_last=notice is None)
        if notice is None:
            os._exit(1)

    def hang_up(number: int, frame: object) -> None:
        # Both the kernel and the shell send one, and the second must not cut running calls short.
        signal.signal(number, lambda *_: None)
        for descriptor in terminals:
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        stop(number, frame)

    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, hang_up)


def _prepare_streams() -> None:
    """Files are UTF-8 whatever the locale, so output is too. A stream that the caller closed is an empty one."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
        getattr(sys, name).reconfigure(
            encoding="utf-8", errors="surrogateescape" if mode == "r" else "backslashreplace"
        )
