"""Test results as JUnit XML, laid out as Terraform does: a suite for each file and a case for each run."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from berm.report.diagnostics import render_diagnostics
from berm.report.styling import printable
from berm.testing.results import FileResult, RunResult


def junit_xml(files: Sequence[FileResult]) -> bytes:
    root = Element("testsuites")
    for file in files:
        statuses = [run.status for run in file.runs]
        suite = SubElement(root, "testsuite", name=printable(file.name), tests=str(len(statuses)))
        for name, status in (("skipped", "skip"), ("failures", "fail"), ("errors", "error")):
            suite.set(name, str(sum(each == status for each in statuses)))
        for run in file.runs:
            _describe(SubElement(suite, "testcase", name=printable(run.name), classname=printable(file.name)), run)
        if left := [str(address) for cleanup in file.cleanups for address in cleanup.left]:
            SubElement(suite, "system-err").text = f"Left behind: {', '.join(left)}"
    indent(root)
    return bytes(tostring(root, encoding="UTF-8", xml_declaration=True)) + b"\n"


def _describe(case: Element, run: RunResult) -> None:
    if run.status == "skip":
        SubElement(case, "skipped", message="Testcase skipped due to an earlier error or an interrupt")
        return
    case.attrib |= {"time": f"{run.seconds:.3f}", "timestamp": run.started}
    if errors := [each for each in run.diagnostics if each.severity == "error"]:
        kind, message = ("failure", errors[0].detail) if run.status == "fail" else ("error", "Encountered an error")
        SubElement(case, kind, message=printable(message)).text = render_diagnostics(errors, color=False)
    if warnings := [each for each in run.diagnostics if each.severity != "error"]:
        SubElement(case, "system-err").text = render_diagnostics(warnings, color=False)
