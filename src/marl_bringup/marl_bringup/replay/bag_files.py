"""Finding and opening the files of a bag. Formats are detected from content, not from names."""

import re
import sqlite3
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from marl_bringup.replay import mcap_file, sqlite_file
from marl_bringup.replay.storage import ZSTD_MAGIC, Storage, decompress_intact
from marl_core.errors import InputError
from marl_core.scenario_file import read_yaml

METADATA = "metadata.yaml"
STORAGE_NAME = re.compile(r"(?P<prefix>.*?)(_(?P<index>\d+))?\.(mcap|db3)(\.zstd)?")


def list_storage_files(directory: Path) -> list[Path]:
    """Return the files that metadata.yaml lists, and those that a crash left unlisted."""
    paths = []
    with suppress(InputError, KeyError, TypeError):  # without valid metadata, all files count
        metadata = read_yaml(directory / METADATA, "bag")["rosbag2_bagfile_information"]
        # Before version 4, a path starts with the name of the directory.
        paths = [
            directory / name if (directory / name).exists() else directory / Path(name).name
            for name in metadata["relative_file_paths"]
        ]
    if paths:
        paths += _list_later_parts(paths[-1], exclude=paths)
    else:
        paths = _list_parts(directory)
    return paths + list(directory.glob("unfinished/*.mcap"))  # where release 0.2.0 left its last


def _list_later_parts(path: Path, exclude: list[Path]) -> list[Path]:
    prefix, index = _parse_name(path)
    return [
        part
        for part in _list_parts(path.parent)
        if part not in exclude and _parse_name(part)[0] == prefix and _parse_name(part)[1] > index
    ]


def list_earlier_parts(path: Path) -> list[Path]:
    """For `name_2.mcap`, return those of `name_0.mcap` and `name_1.mcap` that exist."""
    prefix, index = _parse_name(path)
    parts = _list_parts(path.parent) if index > 0 else []
    return [part for part in parts if (prefix, 0) <= _parse_name(part) < (prefix, index)]


def open_storage(path: Path, resources: ExitStack) -> Storage:
    """`resources` closes the file. Raises InputError if nothing in it can be read."""
    try:
        with path.open("rb") as file:
            magic = file.read(len(sqlite_file.MAGIC))
            if magic.startswith(ZSTD_MAGIC):
                file.seek(0)
                copy = resources.enter_context(NamedTemporaryFile(prefix="marl-"))  # noqa: SIM115
                copy.writelines(decompress_intact(file, "zstd"))
                copy.seek(0)
                path, magic = Path(copy.name), copy.read(len(sqlite_file.MAGIC))
        if magic.startswith(mcap_file.MAGIC):
            return mcap_file.McapFile(path, resources)
        if magic == sqlite_file.MAGIC:
            return sqlite_file.SqliteFile(path, resources)
    except OSError as error:
        raise InputError(error.strerror) from None
    except sqlite3.Error as error:
        raise InputError(str(error)) from None
    raise InputError("it is neither MCAP nor SQLite" if magic else "it is empty")


def _list_parts(directory: Path) -> list[Path]:
    """Return one file for each part. A crash can leave a partly compressed copy beside it."""
    paths = [path for path in directory.iterdir() if STORAGE_NAME.fullmatch(path.name)]
    return sorted((path for path in paths if path.with_suffix("") not in paths), key=_parse_name)


def _parse_name(path: Path) -> tuple[str, int]:
    """Return a part's prefix and index. A name without an index has -1."""
    match = STORAGE_NAME.fullmatch(path.name)
    return (match["prefix"], int(match["index"] or -1)) if match else (path.name, -1)
