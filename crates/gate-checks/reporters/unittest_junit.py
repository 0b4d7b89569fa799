"""Runs ``-m MODULE`` or ``SCRIPT`` as Python would, and writes unittest's results to ``$GATEHOUSE_JUNIT``."""

from __future__ import annotations

import os
import re
import runpy
import sys
import unittest
from typing import Any
from xml.etree import ElementTree

LOADER_CLASSES = ("_FailedTest", "ModuleSkipped")


def add_element(report: ElementTree.Element, test: Any, outcome_tag: str | None) -> None:
    """Adds ``test`` to ``report``. A module or class that failed as a whole becomes a failed suite."""
    fixture = re.fullmatch(r"\w+ \((.+)\)", test.id())
    if fixture or type(test).__name__ in LOADER_CLASSES:
        if outcome_tag == "failure":
            name = fixture[1] if fixture else test._testMethodName
            ElementTree.SubElement(ElementTree.SubElement(report, "testsuite", name=name), "error")
        return
    class_name, _, name = re.sub(r"[\x00-\x1f]", " ", test.id()).rpartition(".")
    element = ElementTree.SubElement(report, "testcase", classname=class_name, name=name)
    if outcome_tag:
        ElementTree.SubElement(element, outcome_tag)


def install_reporter(report_path: str) -> None:
    """Makes ``unittest.TextTestRunner``, which Django uses too, write a report to ``report_path``."""
    run_suite, start_test = unittest.TextTestRunner.run, unittest.TestResult.startTest
    report = ElementTree.Element("testsuites")

    def record_start(result: Any, test: Any) -> None:
        vars(result).setdefault("gatehouse_tests", []).append(test)
        start_test(result, test)

    def run_and_report(runner: Any, suite: Any) -> Any:
        # A runner that a test starts is not reported.
        setattr(unittest.TextTestRunner, "run", run_suite)  # noqa: B010
        result = run_suite(runner, suite)
        outcomes = [(test, None) for test in vars(result).get("gatehouse_tests", [])]
        skipped = [test for test, _ in result.skipped + result.expectedFailures if not hasattr(test, "test_case")]
        failed = [test for test, _ in result.failures + result.errors] + result.unexpectedSuccesses
        # A failed subtest fails its test. A later outcome replaces an earlier one.
        latest: dict[str, tuple[Any, str | None]] = {test.id(): (test, tag) for test, tag in outcomes}
        latest.update((test.id(), (test, "skipped")) for test in skipped)
        for test in (getattr(test, "test_case", test) for test in failed):
            latest[test.id()] = (test, "failure")
        for test, outcome_tag in latest.values():
            add_element(report, test, outcome_tag)
        ElementTree.ElementTree(report).write(report_path, encoding="utf-8")
        setattr(unittest.TextTestRunner, "run", run_and_report)  # noqa: B010
        return result

    setattr(unittest.TestResult, "startTest", record_start)  # noqa: B010
    setattr(unittest.TextTestRunner, "run", run_and_report)  # noqa: B010


def run_program(arguments: list[str]) -> None:
    """Runs the module or script that ``arguments`` name, with the ``sys.path`` that Python would give it."""
    if arguments[0] == "-m":
        sys.argv, sys.path[0] = arguments[1:], os.getcwd()
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[0] = arguments, os.path.dirname(os.path.abspath(arguments[0]))
        runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    install_reporter(os.environ["GATEHOUSE_JUNIT"])
    run_program(sys.argv[1:])
