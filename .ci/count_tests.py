"""Fail unless every package passed some tests and failed none. `colcon test` checks neither."""

import sys
from pathlib import Path
from xml.etree import ElementTree


def main() -> int:
    totals = {"passed": 0, "failed": 0, "skipped": 0}
    idle = []
    for manifest in sorted(Path("src").glob("*/package.xml")):
        package = manifest.parent.name
        report = Path("build", package, "pytest.xml")
        before = totals["passed"]
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
            tags = {child.tag for child in case}
            outcome = "skipped" if "skipped" in tags else "passed"
            totals["failed" if tags & {"failure", "error"} else outcome] += 1
        if totals["passed"] == before:
            idle.append(package)
            print(f"{package} passed no test", file=sys.stderr)
    print(", ".join(f"{count} {outcome}" for outcome, count in totals.items()))
    return int(bool(idle or totals["failed"]))


if __name__ == "__main__":
    sys.exit(main())
