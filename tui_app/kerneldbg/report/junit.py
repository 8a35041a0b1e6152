"""Reports as JUnit XML: a suite for each trace, and a case for each stage."""

from collections.abc import Mapping, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from kerneldbg.check.verdict import Report, unread
from kerneldbg.report.text import summary
from kerneldbg.text import printable
from kerneldbg.trace.stage import Stage

COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def as_junit(reports: Sequence[Report], details: Mapping[Stage, str]) -> str:
    """`details` holds the failure reports. Whatever keeps `check` from exiting 0 shows as red."""
    root = Element("testsuites", name="kerneldbg")
    for report in reports:
        _suite(root, report, details)
    if messages := unread(reports):
        suite = _add(root, "testsuite", name="unread")
        for message in messages:
            _add(
                _add(suite, "testcase", classname="unread", name=message), "error", message=message
            )
    for group in (root, *root):
        for attribute, tag in COUNTS.items():
            group.set(attribute, str(len(list(group.iter(tag)))))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document.decode() + "\n"


def _suite(root: Element, report: Report, details: Mapping[Stage, str]) -> None:
    trace = report.trace
    suite = _add(root, "testsuite", name=trace.name)
    for stage in trace.stages:
        result, message = report[stage], summary(report[stage])
        case = _add(suite, "testcase", classname=trace.name, name=trace.title(stage))
        if result.fails:
            _add(case, "failure", details.get(stage, message), message=message, type=result.status)
        elif result.status == "not_run":
            _add(case, "skipped", message=message)
    if report.verdict == "unknown":
        case = _add(suite, "testcase", classname=trace.name, name="verdict")
        _add(case, "error", message=report.headline, type="unknown")
    if report.findings:
        _add(suite, "system-out", "\n".join(report.findings))


def _add(parent: Element, tag: str, text: str = "", /, **attributes: str) -> Element:
    child = ElementTree.SubElement(parent, tag, {k: printable(v) for k, v in attributes.items()})
    child.text = printable(text)
    return child
