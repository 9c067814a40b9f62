"""Users' own classes: one Python file, or an entry point of an installed package."""

import ast
import hashlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from marl_core.errors import InputError, unknown


def is_file(source: str) -> bool:
    return source.endswith(".py")


def plugin_name(source: str) -> str:
    """What a plug-in is called wherever it lies: its file's stem, or its entry point's name."""
    return Path(source).stem if is_file(source) else source


@cache
def compute_source_digest(source: str) -> str:
    """Hash the code of a Python file, without its path, comments, docstrings or formatting."""
    code = _serialise_syntax(ast.parse(Path(source).read_bytes()))
    return hashlib.sha256(ascii(code).encode()).hexdigest()[:12]


def _serialise_syntax(node: Any) -> Any:
    """Unlike `ast.dump`, this is the same in each Python version: it omits empty fields."""
    match node:
        case ast.Constant(value):
            return ascii(value)
        case ast.JoinedStr(parts):  # 3.12 adds empty strings to a nested format specification
            return "JoinedStr", [_serialise_syntax(p) for p in parts if getattr(p, "value", 1)]
        case ast.AST():
            fields = [
                (key, _serialise_syntax(value)) for key, value in ast.iter_fields(node) if value
            ]
            return type(node).__name__, fields
        case list():
            return [_serialise_syntax(item) for item in node if not _is_docstring(item)]
    return node


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def load_plugin(kind: str, source: str, base: Any, shipped: Iterable[str] = ()) -> Any:
    """The one subclass of `base` in a file, or the entry point of group `marl_fleet.<kind>s`.

    `shipped` are the names that need no plug-in, for the error's hint. Raises InputError.
    """
    return _load(kind, source, base, tuple(shipped))


def require_known(kind: str, source: str, shipped: Collection[str], what: str = "") -> None:
    """Refuse a name that is neither shipped nor registered. It imports nothing."""
    if source not in shipped and not is_file(source):
        registered = entry_points(group=f"marl_fleet.{kind}s").names
        if source not in registered:
            raise unknown(what or kind, source, [*shipped, *registered])


@contextmanager
def wrap_plugin_errors(kind: str, source: str, doing: str = "") -> Iterator[None]:
    """Turn whatever a user's code raises into an InputError that names its file and line."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{kind} {source}: {doing}{error}") from None
    except Exception as error:  # the user's code may raise anything
        cause: BaseException = error
        while cause.__cause__:  # libraries wrap it in advice of their own
            cause = cause.__cause__
        frames = traceback.extract_tb(cause.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == source]
        where = f", line {lines[-1]}" if lines else ""
        said = f"{type(cause).__name__}: {cause}".splitlines()[0]
        raise InputError(f"{kind} {source}{where}: {doing}{said}") from None


@cache
def _load(kind: str, source: str, base: type, shipped: tuple[str, ...]) -> type:
    require_known(kind, source, shipped)
    if is_file(source) and not Path(source).is_file():
        raise InputError(f"{kind} file {source} does not exist")
    with wrap_plugin_errors(kind, source):
        found = _classes_in(Path(source)) if is_file(source) else [_registered(kind, source)]
    found = [each for each in found if inspect.isclass(each) and issubclass(each, base)]
    leaves = [each for each in found if not any(each in other.__mro__[1:] for other in found)]
    if len(leaves) != 1:
        raise InputError(
            f"{kind} {source} must define one subclass of {base.__module__}.{base.__name__}, "
            f"not {len(leaves)}"
        )
    if lacking := sorted(getattr(leaves[0], "__abstractmethods__", ())):
        raise InputError(f"{kind} {source}: {leaves[0].__name__} lacks {', '.join(lacking)}")
    return leaves[0]


def _registered(kind: str, name: str) -> Any:
    return entry_points(group=f"marl_fleet.{kind}s")[name].load()


def _classes_in(path: Path) -> list[Any]:
    """The module's name is its own, so a file called `random.py` hides nothing."""
    name = f"marl_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    members = inspect.getmembers(sys.modules[name], inspect.isclass)
    return [value for _, value in members if value.__module__ == name]
