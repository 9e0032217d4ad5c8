"""Runs the test files in this directory and the test directory. Unless they only plan or use mocks, they create real
objects, which are destroyed at the end of each file.
"""

from pathlib import Path

from berm.cli.call import Call
from berm.cli.flags import Flag, refused
from berm.cli.shared_flags import PARALLELISM, TEST_DIRECTORY, VARIABLES
from berm.cli.views import JsonView
from berm.install.files import explaining
from berm.testing.results import Observer
from berm.testing.session import run_tests
from berm.testing.views import JsonObserver, TextObserver, succeeded

OPERANDS = ""
FLAGS = (
    Flag("-filter=FILE", "Run only this test file.", repeats=True),
    TEST_DIRECTORY,
    Flag("-verbose", "Show each run's plan or state."),
    Flag("-json", "Write a stream of JSON messages."),
    Flag("-junit-xml=FILE", "Also write the results to this file, as JUnit XML."),
    refused("-cloud-run=SOURCE", "It hands the tests to a hosted service."),
    PARALLELISM,
    *VARIABLES,
)


def run(call: Call) -> int:
    call.stream_json()
    view, verbose = call.view, call.flags["verbose"]
    observer: Observer
    if isinstance(view, JsonView):
        observer = JsonObserver(view.progress, verbose=verbose)
    else:
        observer = TextObserver(view.say, view.diagnostics, color=call.terminal.color, verbose=verbose)
    results = run_tests(call.workspace(), observer, call.flags["filter"])
    if report := call.flags["junit-xml"]:
        from berm.testing.junit import junit_xml

        with explaining("Failed to write the JUnit report"):
            Path(report).write_bytes(junit_xml(results))
    return int(not succeeded(results))
