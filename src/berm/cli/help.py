"""Help for the program, a group of commands or one command, made from the table and the commands' own flags."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module

from berm.cli import table
from berm.cli.flags import usage_error
from berm.cli.shared_flags import EVERYWHERE
from berm.cli.terminal import Terminal

_GLOBAL_OPTIONS = {
    "-chdir=DIR": "Work in this directory",
    "-help": "Show this text, or with a command, that command's",
    "-version": "Show the version, in the form that tools built for the peers parse",
    "-install-autocomplete": "Set up tab completion in bash and zsh; -uninstall-autocomplete undoes it",
}


def show_help(terminal: Terminal, name: str, words: Sequence[str], was_asked_for: bool) -> int:
    """`name` is a command, a group, nothing, or a mistake."""
    if name == "help":
        named = " ".join(word for word in words if not word.startswith("-"))
        return show_help(terminal, named, (), True)
    members = table.subcommands(name)
    if name in table.COMMANDS and not (members and words and not words[0].startswith("-")):
        terminal.write(_command_help(name))
        return 0
    if not members:
        raise _unknown("", name)
    if operands := [word for word in words if not word.startswith("-")]:
        raise _unknown(name, operands[0])
    text = f"Usage: berm [global options] {name} <command> [options]\n".replace("  ", " ")
    text += _section("Commands", members) + ("" if name else _section("Global options", _GLOBAL_OPTIONS))
    (terminal.write if was_asked_for else terminal.write_error)(text)
    return 0 if was_asked_for else 1


def _command_help(name: str) -> str:
    command = import_module(table.module_name(name))
    usage = f"Usage: berm [global options] {name} [options] {command.OPERANDS}".rstrip()
    options = {flag.usage: flag.help for flag in (*command.FLAGS, *EVERYWHERE) if flag.help}
    description = (command.__doc__ or table.COMMANDS[name]).strip()
    return f"{usage}\n\n{description}\n{_section('Subcommands', table.subcommands(name))}{_section('Options', options)}"


def _section(title: str, entries: Mapping[str, str]) -> str:
    width = max(map(len, entries), default=0)
    return (
        f"\n{title}:\n" + "".join(f"  {name:<{width}}  {text}\n" for name, text in entries.items()) if entries else ""
    )


def _unknown(group: str, word: str) -> Exception:
    from berm.diagnostics import did_you_mean

    program = f"berm {group}".rstrip()
    if reason := table.REFUSED.get(name := f"{group} {word}".lstrip()):
        return usage_error(f'The command "{name}" is not supported', reason)
    elsewhere = [f'"berm {each}"' for each in table.COMMANDS if each.rpartition(" ")[2] == word]
    hint = f" Did you mean {' or '.join(elsewhere)}?" if elsewhere else did_you_mean(word, table.subcommands(group))
    return usage_error("Unknown command", f'"{program}" has no command "{word}".{hint} See "{program} -help".')
