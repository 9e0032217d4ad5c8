"""The backend half of `init`. A backend that changed is followed only when told what to do with the state."""

from __future__ import annotations

from contextlib import closing
from os.path import realpath
from pathlib import Path

from berm.diagnostics import BermError, error
from berm.model.state import State
from berm.store.backends.protocol import DEFAULT_WORKSPACE
from berm.store.comparison import same_content
from berm.store.files import reporting
from berm.workspace import backend_settings
from berm.workspace.backend_settings import BackendSettings
from berm.workspace.directory import Directory
from berm.workspace.options import InitOptions
from berm.workspace.storage import Storage


def set_up_backend(directory: Directory, options: InitOptions) -> None:
    if options.reconfigure and (options.migrate_state or options.force_copy):
        raise error("Conflicting options", "-reconfigure leaves the state where it is, and -migrate-state moves it.")
    block = backend_settings.configured(directory)
    before = None if options.reconfigure else backend_settings.recorded(directory)
    if block is None:
        wanted = None
        if any(options.backend_config):
            detail = "-backend-config has no effect without a backend block, so the state stays local. Add the block."
            directory.warnings.warn("Missing backend configuration", detail)
    else:
        wanted = backend_settings.with_overrides(block, options.backend_config, directory)
        is_same_block = before is not None and backend_settings.agrees(directory, block, before)
        if before and is_same_block and (not options.backend_config or wanted.same_place(before)):
            wanted = before
    unchanged = wanted.same_place(before) if wanted and before else wanted is before
    if before and not unchanged and not (options.migrate_state or options.force_copy):
        raise error(
            "Backend configuration changed",
            'Run "berm init -migrate-state" to copy the state to the new place, or "berm init -reconfigure" to use '
            "whatever is there and leave the old state where it is.",
        )
    with closing(Storage(directory, wanted or BackendSettings())) as new:
        names = new.backend.workspaces()
        retired = []
        if not unchanged:
            with closing(Storage(directory, before or BackendSettings())) as old:
                copied = _migrate(old, new, options.force_copy)
            names, retired = [*names, *copied], [] if before else list(copied.values())
        if wanted is not before or options.reconfigure:
            backend_settings.record(directory, block, wanted)
        for location in retired:
            _retire(Path(location))
    if wanted and not unchanged:
        directory.interface.say(f'\nSuccessfully configured the backend "{wanted.type}"!')
    elif before and not wanted:
        directory.interface.say(f'\nSuccessfully unset the backend "{before.type}". The state is now local.')
    if wanted and directory.workspace_name not in names and not directory.environment.get("TF_WORKSPACE"):
        detail = f'The backend has no workspace "{directory.workspace_name}". Use "berm workspace select" or "new".'
        directory.warnings.warn("Selected workspace does not exist", detail)


def _migrate(old: Storage, new: Storage, force: bool) -> dict[str, str]:
    """Copy each workspace that holds anything, with its history. Returns where those that were copied came from."""
    copied = {}
    for name in old.backend.workspaces():
        source = old.store_of(name)
        if _is_empty(state := source.read()):
            continue
        destination = new.store_of(name)
        # One name can stand for two places, as a bucket's does at another endpoint. One place cannot be locked twice.
        if realpath(source.location) == realpath(destination.location) and _are_alike(state, destination.read()):
            continue
        with old.lock(source, "migration source state"), new.lock(destination, "migration destination state"):
            state, present = source.read(), destination.read()
            is_there = _are_alike(state, present)
            if not (
                is_there or force or _approves(old.directory, name, source.location, destination.location, present)
            ):
                continue
            destination.copy_from(source)
            if not is_there:
                old.directory.interface.say(f'- Copied the state of the workspace "{name}" to {destination.location}')
            if old.settings.type == "local":
                source.write(state)  # Takes in any journal, which would otherwise outlive a retired file.
            copied[name] = source.location
    return copied


def _are_alike(first: State, second: State) -> bool:
    return first.lineage == second.lineage and same_content(first, second)


def _is_empty(state: State) -> bool:
    return not (state.objects or state.outputs or state.doubts)


def _approves(directory: Directory, name: str, source: str, destination: str, present: State) -> bool:
    which = "existing state" if name == DEFAULT_WORKSPACE else f'the state of the workspace "{name}"'
    found = "There is no state there yet" if _is_empty(present) else "ANOTHER STATE IS THERE, and would be overwritten"
    explanation = (
        f"From {source}\nto {destination}\n{found}.\n"
        'Enter "yes" to copy it, or "no" to go on with what the new backend holds.'
    )
    try:
        while ask := directory.interface.ask:
            answer = ask(f"Do you want to copy {which} to the new backend?", explanation, False).strip()
            if answer in ("yes", "no"):
                return answer == "yes"
    except EOFError:
        raise _unanswered(source) from None
    raise _unanswered(source)


def _unanswered(source: str) -> BermError:
    detail = f"{source} holds a state that the new backend lacks. Allow input, or pass -force-copy to copy it."
    return error("Can't ask approval for state migration", detail)


def _retire(state_file: Path) -> None:
    """Left in place, it would be offered for migration again in a fresh data directory, long out of date."""
    with reporting("rename", state_file):
        if state_file.exists():
            state_file.replace(f"{state_file}.backup")
