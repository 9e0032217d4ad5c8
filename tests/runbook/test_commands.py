"""`berm run` with local commands: order, values, secrets, stopping and resuming."""

import json
import os
import pty
import signal
from contextlib import suppress

import psutil

from tests.runbook.writing import command, log_of, logged, plan, plans_file, wait_for

GO = ("run", "go", "-auto-approve")
UNTIL_RELEASED = "echo $$ > new; mv new pid; until [ -e release ]; do sleep 0.02; done"


def meeting(name, other):
    """Ends only if the other one runs at the same time."""
    return command(name, f"touch {name}; until [ -e {other} ]; do sleep 0.02; done; echo met >> log", timeout="30s")


def stored(berm):
    found = b""
    for path in berm.directory.glob("terraform.tfstate*/*"):
        with suppress(FileNotFoundError):
            found += path.read_bytes()
    return found


def is_running(berm):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int((berm.directory / "pid").read_text())).status() != psutil.STATUS_ZOMBIE
    return False


def test_steps_wait_for_each_other_and_tasks_and_parallel_steps_do_not(berm):
    tasks = [
        logged("first"),
        meeting("a", "b"),
        meeting("b", "a"),
        meeting("c", "d"),
        meeting("d", "c"),
        logged("last"),
    ]
    go = plan("first", "a b")
    go["phases"] += [plan("c", "d", strategy="parallel")["phases"][0] | {"name": "both"}]
    go["phases"] += [plan("last")["phases"][0] | {"name": "end"}]
    berm.write(plans_file(tasks, go=go))
    lines = berm(*GO).stdout
    assert log_of(berm) == ["first", "met", "met", "met", "met", "last"]
    assert "go/main/s2/a: Running...\n" in lines
    assert "\x1b" not in lines
    assert stored(berm) == b""


def test_a_preview_or_a_refusal_runs_nothing(berm):
    echo = {"name": "say", "kind": "Command", "spec": {"command": ["touch", "log", "{{ .Params.to }}"]}}
    berm.write(plans_file([echo], [{"name": "to", "description": "Where."}], go=plan("say", description="Goes.")))
    assert berm("run", "go", "-preview", "-var=to=a b").stdout == (
        '\nBerm will run the plan "go".\n\n'
        "  plan go\n  └─ phase main\n     └─ step s1\n        └─ Command say\n             $ touch log 'a b'\n"
    )
    assert "Run cancelled" in berm("run", "go", "-var=to=x", input="no\n", status=1).stdout
    assert "Pass -var to=VALUE" in berm(*GO, status=1).stderr
    assert 'Did you mean "go"?' in berm("run", "goo", status=1).stderr
    assert "No configuration files" in berm.apply(status=1).stderr
    assert berm("run").stdout.split("\n")[1::3] == ["go    Goes.", "to         string  (required)            Where."]
    assert not (berm.directory / "log").exists()


def test_parameters_and_results_stay_text(berm):
    odd = "a b; $(touch ran) `touch ran` \"' {{ .Name }} *"
    tasks = [
        command("make", 'printf "%s\\n" "$TEXT"', env={"TEXT": "{{ .Params.text }}"}, pipe="made"),
        {"name": "use", "kind": "Command", "spec": {"command": ["printf", "<%s>\\n", "{{ .Pipes.made }}"]}},
    ]
    berm.write(plans_file(tasks, [{"name": "text"}], go=plan("make", "use"), early=plan("make use")))
    messages = map(json.loads, berm(*GO, "-json", f"-var=text={odd}").stdout.splitlines())
    assert [each["hook"]["output"] for each in messages if each["type"] == "day2_output"] == [f"<{odd}>"]
    assert not (berm.directory / "ran").exists()
    assert 'Nothing here is named "made"' in berm("run", "early", "-var=text=x", status=1).stderr


def test_a_failed_plan_goes_on_from_the_failed_task(berm):
    tasks = [
        logged("one", "echo result", pipe="r"),
        logged("two", '[ -e fixed ]; echo "$R" >> log', env={"R": "{{ .Pipes.r }}"}),
    ]
    berm.write(plans_file(tasks, [{"name": "size", "default": 1}], go=plan("one", "two")))
    assert "exited with status 1" in berm(*GO, status=1).stderr
    assert "size has changed since" in berm(*GO, "-var=size=2", status=1).stderr.replace("\n", " ")
    berm.write({"fixed": ""})
    assert "Command one (done)" in berm(*GO).stdout
    assert log_of(berm) == ["one", "two", "two", "result"]
    (berm.directory / "fixed").unlink()
    berm(*GO, status=1)
    berm(*GO, "-restart", status=1)
    assert log_of(berm)[4:] == ["one", "two", "one", "two"]


def test_resumes_after_kill_and_holds_the_lock_until_then(berm):
    tasks = [logged("one"), logged("quick"), logged("slow", UNTIL_RELEASED), logged("last")]
    berm.write(plans_file(tasks, go=plan("one", "quick slow", "last")))
    with berm.start(*GO) as process:
        wait_for(lambda: b"s2/quick" in stored(berm) and (berm.directory / "pid").exists())
        assert "lock" in berm(*GO, status=1).stderr
        process.kill()
    wait_for(lambda: not is_running(berm))
    berm.write({"release": ""})
    berm(*GO)
    assert sorted(log_of(berm)) == ["last", "one", "quick", "slow", "slow"]


def test_one_interrupt_lets_the_task_finish_and_two_end_it(berm):
    berm.write(plans_file([logged("slow", UNTIL_RELEASED), logged("last")], go=plan("slow", "last")))
    for interrupts in (2, 1):
        with berm.start(*GO) as process:
            wait_for((berm.directory / "pid").exists)
            for _ in range(interrupts):
                process.send_signal(signal.SIGINT)
                wait_for(lambda: "nterrupt received" in process.stderr.readline())
            berm.write({"release": ""} if interrupts == 1 else {})
            assert process.wait(60) == 1
        assert not is_running(berm)
        (berm.directory / "pid").unlink()
    berm(*GO)
    assert log_of(berm) == ["slow", "slow", "last"]


def test_timeouts(berm):
    tasks = [command("own", "sleep 60", timeout="50ms"), command("any", "sleep 60"), logged("last")]
    berm.write(plans_file(tasks, go=plan("own", "last"), whole=plan("any", timeout="50ms"), free=plan("any")))
    for words in (["go"], ["whole"], ["free", "-deadline=50ms"]):
        assert "Timed out" in berm("run", *words, "-auto-approve", status=1).stderr
    assert log_of(berm) == []


def test_no_secret_is_shown_or_stored_in_plaintext(berm):
    tasks = [
        command("show", 'echo "is $P"', env={"P": "{{ .Params.password }}", "E": "{{ b64enc .Params.password }}"}),
        command("token", "echo swordfish | tr a-z A-Z", pipe="token", sensitive=True),
        command("use", 'echo "is $T"; [ -e fixed ]; echo "$T" > log', env={"T": "{{ .Pipes.token }}"}),
        command("stop", "false"),
        command("leak", 'echo "url:$P"', env={"P": "{{ .Params.password }}"}, pipe="url"),
    ]
    plans = {"go": plan("token", "use"), "plain": plan("show", "stop"), "leak": plan("leak", "stop")}
    berm.write(plans_file(tasks, [{"name": "password", "sensitive": True}], **plans))
    berm.env["TF_VAR_password"] = "hunter2"
    shown = berm("run", "plain", "-auto-approve", status=1).stdout
    assert "is (sensitive value)" in shown
    assert "Secret in a result" in berm("run", "leak", "-auto-approve", status=1).stderr
    assert "pipe token" in berm(*GO, status=1).stderr
    assert b"plain/main/s1/show" in stored(berm)
    assert b"hunter2" not in stored(berm)
    berm("state", "encrypt")
    shown += berm(*GO, status=1).stdout
    assert b"plain/main" not in stored(berm)
    assert b"SWORDFISH" not in stored(berm)
    berm.write({"fixed": ""})
    shown += berm(*GO).stdout
    assert log_of(berm) == ["SWORDFISH"]
    assert not [secret for secret in ("hunter2", "aHVudGVyMg", "SWORDFISH") if secret in shown]


def test_commands_that_cannot_run_or_pipe_too_much(berm):
    missing = {"name": "missing", "kind": "Command", "spec": {"command": ["no-such-program"]}}
    tasks = [missing, command("flood", "yes", pipe="all")]
    berm.write(plans_file(tasks, go=plan("missing flood")))
    errors = berm(*GO, status=1).stderr
    assert "could not be started" in errors
    assert "Result too large" in errors


def test_a_terminal_shows_the_tree(berm):
    berm.write(
        plans_file([logged("one"), command("slow", UNTIL_RELEASED), logged("last")], go=plan("one", "slow", "last"))
    )
    screen, terminal = pty.openpty()
    seen = b""
    with berm.start(*GO, "-no-color", stdout=terminal, env={"TERM": "xterm"}) as process:
        os.close(terminal)
        while not ("✓ Command one".encode() in seen and "· Command last".encode() in seen):
            seen += os.read(screen, 4096)
        berm.write({"release": ""})
        with suppress(OSError):
            while os.read(screen, 4096):
                pass
        assert process.wait(60) == 0
    os.close(screen)


def test_a_preview_does_not_compute_with_stand_ins(berm):
    def echo(name, *words):
        return {"name": name, "kind": "Command", "spec": {"command": ["sh", "-c", 'echo "$@" >> log', "-", *words]}}

    templates = ["{{ (fromJson .Outputs.db).user }}", "{{ (fromJson .Pipes.made).id }}", "{{ .Params.keys.main }}"]
    tasks = [command("make", """echo '{"id": "i-1"}'""", pipe="made"), echo("use", *templates)]
    tasks += [echo("typo", "{{ .Outputs.db }}{{ .Outputs.dbb }}"), echo("null", "{{ .Outputs.nothing }}")]
    keys = {"name": "keys", "type": "map", "sensitive": True, "default": "main: opensesame"}
    berm.env["BERM_SECRETS"] = "plaintext"
    berm.write('output "db" {\n value = { user = "hunter2" }\n sensitive = true\n}\noutput "nothing" { value = null }')
    berm.write(plans_file(tasks, [keys], go=plan("make", "use"), typo=plan("typo"), early=plan("null")))
    berm.apply()
    shown = berm(*GO).stdout
    assert "'(sensitive value)' '(known when it runs)' '(sensitive value)'" in shown
    assert 'Did you mean "db"?' in berm("run", "typo", "-preview", status=1).stderr
    assert '"nothing"' in berm("run", "early", "-auto-approve", status=1).stderr
    assert log_of(berm) == ["hunter2", "i-1", "opensesame"]
