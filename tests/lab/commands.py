"""Runs Berm or a peer as a user would: a real process, in a directory, through the command line they share."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path


class CommandFailed(AssertionError):
    def __init__(self, arguments, problem, output):
        super().__init__(f"`{' '.join(arguments)}` {problem}\n{output}".rstrip())


class Command:
    """One program bound to a directory. `env` is a plain dict: change it to affect every later call."""

    def __init__(self, program, directory, env, timeout=300):
        self.program = Path(program)
        self.directory = Path(directory)
        self.env = dict(env)
        self.timeout = timeout

    @property
    def name(self):
        return self.program.name

    def at(self, directory):
        """The same program in another directory, which may be relative to this one."""
        return Command(self.program, self.directory / directory, self.env, self.timeout)

    def write(self, files):
        """Write `{relative path: text}`; a lone string is main.tf."""
        for name, text in ({"main.tf": files} if isinstance(files, str) else files).items():
            path = self.directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")

    def start(self, *arguments, env=None, **options):
        """Start the program in a process group of its own. `options` go to `Popen`."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [self.program, *arguments],
            cwd=self.directory,
            env=self.env | (env or {}),
            encoding="utf-8",
            start_new_session=True,
            **(pipes | options),
        )

    def __call__(self, *arguments, status=0, input="", env=None):
        """Run to the end and return the `CompletedProcess`. The exit code must be `status`, unless that is None."""
        words = [self.name, *map(str, arguments)]
        with self.start(*arguments, env=env, stdin=subprocess.PIPE) as process:
            try:
                stdout, stderr = process.communicate(input, self.timeout)
            except subprocess.TimeoutExpired as expired:
                output = (expired.stdout or b"") + (expired.stderr or b"")
                raise CommandFailed(words, f"took over {self.timeout} s", output.decode(errors="replace")) from None
            finally:
                if process.returncode is None:
                    kill_group(process)
        if status is not None and process.returncode != status:
            raise CommandFailed(words, f"exited with {process.returncode}, not {status}", stderr or stdout)
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def json(self, *arguments):
        return json.loads(self(*arguments).stdout)

    def init(self, *arguments, **options):
        return self("init", "-input=false", "-no-color", *arguments, **options)

    def plan(self, *arguments, **options):
        return self("plan", "-input=false", "-no-color", *arguments, **options)

    def apply(self, *arguments, **options):
        return self("apply", "-input=false", "-no-color", "-auto-approve", *arguments, **options)

    def destroy(self, *arguments, **options):
        return self("destroy", "-input=false", "-no-color", "-auto-approve", *arguments, **options)

    def plan_json(self, *arguments):
        """Save a plan as `saved.plan` and return what `show -json` makes of it."""
        self.plan("-out=saved.plan", *arguments)
        return self.json("show", "-json", "saved.plan")

    def outputs(self):
        return {name: output["value"] for name, output in self.json("output", "-json").items()}

    def state(self):
        return json.loads((self.directory / "terraform.tfstate").read_bytes())


def kill_group(process):
    """End a process that was started in its own group, with its children."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
