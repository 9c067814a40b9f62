"""Reading a scenario from YAML."""

import math
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, override

from ruamel.yaml import YAML
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from marl_core.errors import InputError
from marl_core.scenario import Scenario, parse_scenario

MAX_ALIAS_EXPANSION = 1_000_000  # characters that aliases may add to a document


class _Constructor(SafeConstructor):
    """Limits alias expansion, and reports every invalid value with its line."""

    @override
    def construct_document(self, node: Node) -> Any:
        _compute_expanded_size(node, {}, MAX_ALIAS_EXPANSION + node.end_mark.index)
        return super().construct_document(node)

    @override
    def construct_object(self, node: Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (AttributeError, LookupError, TypeError, ValueError):  # as for `!!bool maybe`
            problem = f"{node.value!r:.60} is not a valid {str(node.tag).rpartition(':')[2]}"
            raise ConstructorError(problem=problem, problem_mark=node.start_mark) from None


def _compute_expanded_size(node: Node, sizes: dict[Node, float], limit: int) -> float:
    """Return the size of `node` in characters, with aliases expanded. `sizes` is the cache."""
    if isinstance(node, ScalarNode):
        return len(node.value) + 1
    if node not in sizes:
        sizes[node] = math.inf  # the size of a node that contains itself
        children = chain(*node.value) if isinstance(node, MappingNode) else node.value
        sizes[node] = 1 + sum(_compute_expanded_size(child, sizes, limit) for child in children)
    if sizes[node] > limit:
        problem = f"aliases are recursive, or expand to over {MAX_ALIAS_EXPANSION:,} characters"
        raise ConstructorError(problem=problem, problem_mark=node.start_mark)
    return sizes[node]


def parse_yaml(source: str | bytes | BinaryIO) -> Any:
    """Return plain data. Raises InputError with the cause only, for the caller to prefix."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        return yaml.load(source)
    except MarkedYAMLError as error:
        raise InputError(f"line {error.problem_mark.line + 1}: {error.problem:.200}") from None
    except (YAMLError, AssertionError, RecursionError, TypeError, ValueError) as error:
        raise InputError(str(error)) from None


def read_yaml(path: Path | str, kind: str) -> Any:
    """`kind` names the file in errors. Top-level keys that start with `x-` only hold anchors."""
    try:
        with open(path, "rb") as file:
            data = parse_yaml(file)
    except OSError as error:
        raise InputError(f"{kind} {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{kind} {path} is not valid YAML: {error}") from None
    if isinstance(data, dict):
        return {key: value for key, value in data.items() if not str(key).startswith("x-")}
    return data


def load_scenario(path: Path | str, robots: int | None = None) -> Scenario:
    """Read and validate a scenario file, resized to `robots` if that is given."""
    scenario = parse_scenario(read_yaml(path, "scenario"), f"scenario {path}", Path(path).parent)
    try:
        return scenario if robots is None else scenario.with_robots(robots)
    except InputError as error:
        cause = str(error).removeprefix("scenario: ")
        raise InputError(f"scenario {path}, resized: {cause}") from None
