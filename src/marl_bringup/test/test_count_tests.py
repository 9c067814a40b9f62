"""The check that `make test` runs after colcon."""

import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[3] / ".ci/count_tests.py"
PASSED, SKIPPED = "<testcase/>", "<testcase><skipped/></testcase>"


@pytest.mark.parametrize(
    ("cases", "status"),
    [
        (PASSED + SKIPPED, 0),
        (PASSED + "<testcase><failure/></testcase>", 1),
        (PASSED + "<testcase><error/></testcase>", 1),
        (SKIPPED, 1),
        ("", 1),
        (None, 1),
    ],
    ids=["passed", "failure", "error", "all_skipped", "no_tests", "no_report"],
)
def test_every_package_must_pass_a_test_and_fail_none(spawn, tmp_path, cases, status):
    for package, content in {"sound": PASSED, "other": cases}.items():
        for folder in ("src", "build"):
            (tmp_path / folder / package).mkdir(parents=True)
        (tmp_path / "src" / package / "package.xml").touch()
        if content is not None:
            report = tmp_path / "build" / package / "pytest.xml"
            report.write_text(f"<testsuite>{content}</testsuite>")
    assert spawn(sys.executable, SCRIPT).wait() == status
