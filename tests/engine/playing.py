"""Reads the scenarios in `scenarios/*.txt`, and plays each with Berm and a peer in step.

For each command both tools start from copies of one directory, and their exit codes, plans and states must agree.
The next command starts from what Berm left, so the peer keeps taking over Berm's state.

    == title [peer]     begins a scenario. The peer is tofu unless it is named: terraform, or none
    -- path             the lines that follow are this file; with none, the file is removed
    $ command           `plan` and `apply` go through a saved plan; any other is run as it is
    $! command          it fails
    berm$ command       only Berm runs it, as it is. `peer$` is the reverse
    < line              is on the command's standard input
    > text              is in Berm's output, whitespace aside; after `>!`, is in neither that nor the state
    log: a, b           the command's provisioners wrote these lines to the file `log`, in this order
    log= a, b           they wrote these and no others
    differs: pattern    Berm means to differ from the peer at the paths that match
    # comment
"""

import re
import shlex
import shutil
from pathlib import Path

from msgspec import Struct

from tools.compare.differences import find_differences
from tools.compare.documents import load, plan_facts, state_facts, with_unannounced_unknowns
from tools.scratch_lab import PLAIN_STATE

_COMMAND = re.compile(r"(berm|peer|)\$(!?) (.*)")
_NOTE = re.compile(r"(<|>!|>|log:|log=|differs:) ?(.*)")
_AS_THE_PEERS_DO = ("-rollback=false", "-allow-data-loss")


class Step(Struct):
    files: dict
    only: str
    fails: bool
    words: list
    notes: dict


class Scenario(Struct):
    title: str
    peer: str
    steps: list


class Result(Struct):
    status: int
    output: str
    plan: dict | None = None


def read_scenarios(path):
    scenarios, files, lines = [], {}, None
    for line in Path(path).read_text().splitlines():
        if heading := re.fullmatch(r"== (.*?)(?: \[(\w+)\])?", line):
            scenarios.append(Scenario(heading[1], heading[2] or "tofu", []))
        elif line.startswith("-- "):
            lines = files[line[3:]] = []
        elif command := _COMMAND.fullmatch(line):
            texts = {name: "\n".join(each).strip() for name, each in files.items()}
            scenarios[-1].steps.append(Step(texts, command[1], bool(command[2]), shlex.split(command[3]), {}))
            files, lines = {}, None
        elif lines is not None:
            lines.append(line)
        elif line and not line.startswith("#"):
            kind, text = _NOTE.fullmatch(line).groups()
            scenarios[-1].steps[-1].notes.setdefault(kind, []).append(text)
    return scenarios


def play(scenario, berm, peer, shared_world=False):
    """Yield what is wrong. In a `shared_world`, such as one AWS account, the peer plans but only Berm applies."""
    berm, peer = berm.at("berm"), peer and peer.at("peer")
    berm.directory.mkdir()
    berm.env |= PLAIN_STATE
    installed = None
    for number, step in enumerate(scenario.steps, 1):
        _write(berm, step.files)
        if (wanted := _to_install(berm.directory)) != installed:
            (peer.at(berm.directory) if peer else berm).init(status=None)
            installed = wanted
        for problem in _play_step(step, berm, peer, shared_world):
            yield f"step {number}, {shlex.join(step.words)}: {problem}"


def _write(command, files):
    command.write({name: text + "\n" for name, text in files.items()})
    for name in ["log", *(name for name, text in files.items() if not text)]:
        (command.directory / name).unlink(missing_ok=True)


def _to_install(directory):
    text = "".join(path.read_text() for path in directory.rglob("*") if {".tf", ".tofu"} & set(path.suffixes))
    return set(re.findall(r'module "\w+"|\b(?:aws|random|null|local|tls|time)(?=_|::)', text))


def _play_step(step, berm, peer, shared_world):
    if step.only or not peer:
        command = peer.at(berm.directory) if step.only == "peer" else berm
        yield from _unmet(step, command, _run_as_it_is(step, command), step.only != "peer")
        return
    shutil.rmtree(peer.directory, ignore_errors=True)
    shutil.copytree(berm.directory, peer.directory, symlinks=True)
    expected, actual = _run(step, peer, None if shared_world else ()), _run(step, berm, _AS_THE_PEERS_DO)
    yield from _unmet(step, peer, expected, False)
    yield from _unmet(step, berm, actual, True)
    differences = []
    if expected.plan and actual.plan:
        differences += find_differences("plan", expected.plan, actual.plan)
    if step.words[0] == "console" and not step.fails:
        differences += find_differences("output", expected.output.splitlines(), actual.output.splitlines())
    if not shared_world:
        states = _state(peer), _state(berm)
        unknowns = with_unannounced_unknowns(expected.plan or {"resources": {}, "outputs": {}}, states[0])
        differences += find_differences("state", *(_stored(state, unknowns) for state in states))
    # A destroy checks nothing: the peers list every condition as unknown, and Berm lists none.
    meant = [*step.notes.get("differs:", ()), *(["^check"] if "-destroy" in step.words else [])]
    yield from (str(each) for each in differences if not any(re.search(pattern, each.path) for pattern in meant))


def _run_as_it_is(step, command):
    done = command(*step.words, status=None, input="".join(f"{line}\n" for line in step.notes.get("<", ())))
    return Result(done.returncode, done.stdout + done.stderr)


def _run(step, command, apply_flags):
    verb, *flags = step.words
    if verb not in ("plan", "apply"):
        return _run_as_it_is(step, command)
    done = command.plan("-out=saved.plan", *flags, status=None)
    result = Result(done.returncode, done.stdout + done.stderr)
    if done.returncode == 0:
        result.plan = _planned(load(command("show", "-json", "saved.plan").stdout))
        if verb == "apply" and apply_flags is not None:
            # Ephemeral variables are not saved.
            again = [flag for flag in flags if flag.startswith("-var=ephemeral")]
            done = command.apply(*apply_flags, *again, "saved.plan", status=None)
            result.status, result.output = done.returncode, result.output + done.stdout + done.stderr
    return result


def _planned(plan):
    drift = plan_facts({"resource_changes": plan.get("resource_drift")})["resources"]
    checks = {
        each["address"]["to_display"]: {
            "status": each["status"],
            "instances": {one["address"]["to_display"]: one["status"] for one in each.get("instances") or ()},
        }
        for each in plan.get("checks") or ()
    }
    actions = sorted(each["address"] for each in plan.get("action_invocations") or ())
    return plan_facts(plan) | {"drift": drift, "checks": checks, "actions": actions}


def _state(command):
    path = command.directory / "terraform.tfstate"
    return load(path.read_bytes()) if path.exists() and path.stat().st_size else {"version": 4}


def _stored(state, unknowns):
    facts = state_facts(state, unknowns)
    # Each tool draws its own keys for deposed objects.
    return facts | {"resources": {re.sub(r"deposed \w+", "deposed", key): v for key, v in facts["resources"].items()}}


def _unmet(step, command, result, is_berm):
    if (result.status != 0) != step.fails or "Berm crashed" in result.output:
        yield f"{command.name} exited with {result.status}\n{result.output}"
        return
    if is_berm:
        output = " ".join(result.output.split())
        for text in step.notes.get(">", ()):
            if " ".join(text.split()) not in output:
                yield f"{text!r} is not in the output\n{result.output}"
        yield from (f"{text!r} shows" for text in step.notes.get(">!", ()) if text in output + str(_state(command)))
    log = command.directory / "log"
    logged = log.read_text().splitlines() if log.exists() else []
    for text in step.notes.get("log:", ()):
        if [line for line in logged if line in text.split(", ")] != text.split(", "):
            yield f"{command.name} logged {logged}, which lacks the order {text}"
    for text in step.notes.get("log=", ()):
        if sorted(logged) != sorted(filter(None, text.split(", "))):
            yield f"{command.name} logged {logged}, not {text}"
