"""File writes with symlinks and write errors, and kernels without a writable cache."""

import errno
import os
import subprocess
import sys

import pytest

from marl_core.files import append_to_file, create_subdirectory, write_atomically

KERNEL_PROGRAM = """
import numpy as np
from marl_core.kernels import compile_kernels, kernel

@kernel
def increment(values):
    values[0] += 1

compile_kernels()
values = np.zeros(1)
increment(values)
increment(values)
print(values[0])
"""
LIMIT_FILE_SIZE = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))"


@pytest.fixture
def target(tmp_path):
    """A file that symlinks point to, and that no test may change."""
    (path := tmp_path / "target").write_text("original")
    yield path
    assert path.read_text() == "original"


@pytest.mark.parametrize("link_name", ["output", ".output.partial"])
@pytest.mark.parametrize("create_link", [os.symlink, os.link])
def test_atomic_write_does_not_follow_link(tmp_path, target, link_name, create_link):
    create_link(target, tmp_path / link_name)
    write_atomically(tmp_path / "output", b"new")
    assert (tmp_path / "output").read_bytes() == b"new"
    assert sorted(os.listdir(tmp_path)) == ["output", "target"]


def test_append_rejects_symlink(tmp_path, target):
    (tmp_path / "log").symlink_to(target)
    with pytest.raises(OSError, match="symbolic link"):
        append_to_file(tmp_path / "log", b"new")


def test_create_subdirectory_follows_symlink_only_in_root(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    with pytest.raises(OSError, match="symlink"):
        create_subdirectory(tmp_path, "link/a/b")
    assert not os.listdir(tmp_path / "real")
    create_subdirectory(tmp_path / "link", "a/b")
    assert (tmp_path / "real/a/b").is_dir()


def test_failed_write_keeps_old_content_and_names_path(tmp_path, target, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space left") as error:
        write_atomically(target, b"new")
    assert error.value.filename == str(target)
    assert os.listdir(tmp_path) == ["target"]


@pytest.mark.parametrize("cache", ["writable", "unavailable", "full"])
def test_kernel_runs_once_per_call_with_any_cache_state(tmp_path, cache):
    program = tmp_path / "program.py"
    program.write_text(LIMIT_FILE_SIZE * (cache == "full") + KERNEL_PROGRAM)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": ""}
    if cache == "unavailable":  # unlike permissions, this also applies to root
        (tmp_path / "__pycache__").touch()
        environment |= {"HOME": str(program), "XDG_CACHE_HOME": str(program)}
    command = [sys.executable, program]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    assert result.stdout == "2.0\n" and "Traceback" not in result.stderr
    assert bool(list(tmp_path.glob("__pycache__/*.nbc"))) == (cache == "writable")
