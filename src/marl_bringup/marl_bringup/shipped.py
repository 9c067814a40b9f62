"""The scenarios and policies that come with the package."""

from pathlib import Path

from marl_core.errors import unknown

SCENARIOS = Path(__file__).with_name("scenarios")
FLEETS = SCENARIOS / "fleets"
MODELS = Path(__file__).with_name("models")


def default_models(scenario: str) -> Path:
    """The folder of a scenario's default policies. Those of the papers' set-ups have their own."""
    papers = MODELS / "paper"
    shipped = scenario.endswith("_paper") and any(
        file.stem.startswith(scenario) for file in papers.glob("*.onnx")
    )
    return papers if shipped else MODELS


def find_scenario(name_or_path: str) -> Path:
    return find_shipped(name_or_path, SCENARIOS, "scenario")


def find_shipped(name_or_path: str, folder: Path, kind: str) -> Path:
    """A YAML file of `folder` by its name, or any other by its path."""
    shipped = {path.stem: path for path in folder.glob("*.yaml")}
    if name_or_path in shipped:
        return shipped[name_or_path].resolve()
    path = Path(name_or_path).expanduser()
    if not path.is_file() and not path.suffix and len(path.parts) <= 1:
        raise unknown(kind, name_or_path, shipped)
    return path.absolute()
