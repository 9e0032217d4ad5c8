"""Short ways to write plans files and packages, and to wait for what a running plan does."""

import time

import yaml


def command(name, script, **spec):
    timeout = {"timeout": spec.pop("timeout")} if "timeout" in spec else {}
    return {"name": name, "kind": "Command", **timeout, "spec": {"script": script, **spec}}


def logged(name, then="", **spec):
    return command(name, f"echo {name} >> log\n{then}", **spec)


def task(name, kind, *resources, **spec):
    return {"name": name, "kind": kind, "spec": ({"resources": list(resources)} if resources else {}) | spec}


def plan(*steps, strategy="serial", **fields):
    """One phase. Each step is its tasks' names, with spaces between them."""
    listed = [{"name": f"s{number}", "tasks": names.split()} for number, names in enumerate(steps, 1)]
    return {"strategy": "serial", "phases": [{"name": "main", "strategy": strategy, "steps": listed}], **fields}


def plans_file(tasks, parameters=(), **plans):
    document = {"apiVersion": "berm.dev/v1", "parameters": list(parameters), "tasks": tasks, "plans": plans}
    return {"berm.plans.yaml": yaml.safe_dump(document, sort_keys=False)}


def package(tasks, templates, parameters=(), name="shop", version="1.0.0", under="", about=None, **plans):
    operator = {"name": name, "operatorVersion": version, **(about or {}), "tasks": tasks, "plans": plans}
    files = {
        "operator.yaml": yaml.safe_dump(operator, sort_keys=False),
        "params.yaml": yaml.safe_dump({"parameters": list(parameters)}, sort_keys=False),
        **{f"templates/{each}": text for each, text in templates.items()},
    }
    return {under + path: text for path, text in files.items()}


def config_map(name, **data):
    entries = "".join(f'\n  {key}: "{value}"' for key, value in data.items())
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:{entries}\n"


def log_of(berm):
    path = berm.directory / "log"
    return path.read_text().split() if path.exists() else []


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found
