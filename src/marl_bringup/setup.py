from glob import glob
from xml.etree import ElementTree

from setuptools import find_packages, setup

manifest = ElementTree.parse("package.xml")
name = manifest.findtext("name")

setup(
    name=name,
    version=manifest.findtext("version"),
    packages=find_packages(),
    extras_require={"test": ["pytest"]},  # selects pytest for `colcon test`
    package_data={
        name: [
            "models/*.onnx",
            "models/paper/*.onnx",
            "scenarios/*.yaml",
            "scenarios/fleets/*.yaml",
            "view/*.rviz",
        ]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{name}"]),
        (f"share/{name}", ["package.xml"]),
        (f"share/{name}/launch", glob(f"{name}/launch/*.py")),
        (f"share/{name}/rviz", glob(f"{name}/view/*.rviz")),
    ],
    entry_points={
        "console_scripts": [
            "marl = marl_core.fleet.entry_points:run_marl",
            "viewer = marl_core.fleet.entry_points:run_viewer",
        ]
    },
)
