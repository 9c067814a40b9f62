from xml.etree import ElementTree

from setuptools import find_packages, setup

manifest = ElementTree.parse("package.xml")
name = manifest.findtext("name")

setup(
    name=name,
    version=manifest.findtext("version"),
    packages=find_packages(),
    extras_require={"test": ["pytest"]},  # selects pytest for `colcon test`
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{name}"]),
        (f"share/{name}", ["package.xml"]),
    ],
    entry_points={
        "console_scripts": [
            "policy_node = marl_core.fleet.entry_points:run_policy_node",
            "watchdog = marl_core.fleet.entry_points:run_watchdog",
            "fault_relay = marl_core.fleet.entry_points:run_fault_relay",
        ]
    },
)
