"""Persists a robot's policy versions and emergency stop state across restarts."""

import fcntl
import hashlib
import os
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from marl_core.errors import InputError
from marl_core.files import write_atomically
from marl_core.fleet.control import EmergencyStopState, PolicyAssignment
from marl_core.schema import describe

MAX_ROLLBACKS = 4
POLICIES_FILE, STOP_FILE, OWNER_FILE = "policies.json", "stop.json", "owner"


class Version(NamedTuple):
    """A policy file, and the generation of the swap that installed it."""

    name: str
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    generation: int = 0
    assignment: PolicyAssignment | None = None  # None for a startup policy, and in format 1


class _StoredPolicies(BaseModel):
    format: Literal[1, 2] = 2
    given: str  # SHA-256 of the policy that the node was started with
    versions: list[Version] = Field(min_length=1)


def read_owner(directory: Path) -> str | None:
    """Return the fleet that has claimed a state directory, or None."""
    try:
        return os.fsdecode((directory / OWNER_FILE).read_bytes())
    except OSError:
        return None


class PolicyStore:
    """The newest version is last. Without a `directory` the state is in memory only.

    An `owner` claims the directory. Methods raise InputError if the directory cannot be read
    or written, or has another owner.
    """

    def __init__(self, directory: str | None, owner: str | None = None) -> None:
        self.versions: list[Version] = []
        self._directory = Path(directory).expanduser().absolute() if directory else None
        self._contents: dict[str, bytes] = {}
        self._initial_sha256 = ""
        self._startup_assignment = PolicyAssignment()
        if self._directory:
            try:
                self._directory.mkdir(parents=True, exist_ok=True)
                self._lock = (self._directory / "lock").open("a")  # never truncates
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"state_dir {directory}: another node is using it") from None
            except OSError as error:
                raise InputError(f"state_dir {directory}: {error.strerror}") from None
            if owner and (previous_owner := read_owner(self._directory)) != owner:
                if previous_owner:
                    raise InputError(f"state_dir {directory}: it belongs to fleet {previous_owner}")
                self._write_file(OWNER_FILE, os.fsencode(owner))

    def restore(self, initial: Version, content: bytes, group: str, override: bool) -> None:
        """Load the stored versions. `initial` is pushed on `override`, or if it has changed."""
        self._startup_assignment = PolicyAssignment(group=group)
        self._initial_sha256, previous_sha256 = initial.sha256, initial.sha256
        if self._directory and (self._directory / POLICIES_FILE).exists():
            stored = self._parse_file(_StoredPolicies, POLICIES_FILE)
            self.versions, previous_sha256 = stored.versions, stored.given
        overrides = override and self.versions and self.versions[-1].sha256 != initial.sha256
        if not self.versions or previous_sha256 != initial.sha256 or overrides:
            self.stage(initial, content)
            self.push(initial._replace(generation=self.generation + 1))

    @property
    def generation(self) -> int:
        """The generation of the swap that `pop` would undo, or 0."""
        return self.versions[-1].generation if len(self.versions) > 1 else 0

    @property
    def assignment(self) -> PolicyAssignment:
        """How the robot got its current policy."""
        return self._get_assignment(self.versions[-1]) if self.versions else PolicyAssignment()

    def get_path(self, version: Version) -> Path | None:
        return self._directory and self._directory / f"{version.sha256}.onnx"

    def read_content(self, version: Version) -> bytes:
        if not self._directory:
            return self._contents[version.sha256]
        content = self._read_file(name := f"{version.sha256}.onnx")
        if hashlib.sha256(content).hexdigest() != version.sha256:
            raise self._build_corruption_error(name, "its content has changed")
        return content

    def stage(self, version: Version, content: bytes) -> None:
        """Store a file that may be pushed later. It replaces any other staged file."""
        self._prune_files()
        if self._directory:
            self._write_file(f"{version.sha256}.onnx", content)
        else:
            self._contents[version.sha256] = content

    def push(self, version: Version) -> None:
        """Append `version`, or only update the assignment if it is the current file."""
        versions = list(self.versions)
        if versions and versions[-1].sha256 == version.sha256:
            version = versions.pop()._replace(assignment=version.assignment)
        self._set_versions([*versions, version][-MAX_ROLLBACKS - 1 :])

    def pop(self, rollback: PolicyAssignment) -> None:
        """Restore the previous version, and record whom the `rollback` named or skipped."""
        *older, restored, _ = self.versions
        if rollback.source == "individual":
            restored = restored._replace(assignment=rollback)
        elif rollback.skipped:
            assignment = self._get_assignment(restored)
            update = {"skipped": assignment.skipped + rollback.skipped}
            restored = restored._replace(assignment=assignment.model_copy(update=update))
        self._set_versions([*older, restored])

    def load_stop_state(self) -> EmergencyStopState:
        stored = self._directory and (self._directory / STOP_FILE).exists()
        return self._parse_file(EmergencyStopState, STOP_FILE) if stored else EmergencyStopState()

    def save_stop_state(self, stop_state: EmergencyStopState) -> None:
        self._write_file(STOP_FILE, stop_state.model_dump_json().encode())

    def close(self) -> None:
        """Release the lock on the directory."""
        if self._directory:
            self._lock.close()

    def _get_assignment(self, version: Version) -> PolicyAssignment:
        if version.assignment:
            return version.assignment
        is_initial = version.sha256 == self._initial_sha256
        return self._startup_assignment if is_initial else PolicyAssignment(source="fleet")

    def _set_versions(self, versions: list[Version]) -> None:
        stored = _StoredPolicies(given=self._initial_sha256, versions=versions)
        self._write_file(POLICIES_FILE, stored.model_dump_json().encode())
        self.versions = versions
        self._prune_files()

    def _prune_files(self) -> None:
        referenced = {version.sha256 for version in self.versions}
        self._contents = {key: value for key, value in self._contents.items() if key in referenced}
        for path in self._directory.glob("[0-9a-f]" * 64 + ".onnx") if self._directory else ():
            if path.stem not in referenced:
                path.unlink()

    def _write_file(self, name: str, content: bytes) -> None:
        if self._directory:
            try:
                write_atomically(self._directory / name, content)
            except OSError as error:
                raise InputError(f"state_dir {self._directory}: {error.strerror}") from None

    def _read_file(self, name: str) -> bytes:
        assert self._directory
        try:
            return (self._directory / name).read_bytes()
        except OSError as error:
            raise self._build_corruption_error(name, str(error.strerror)) from None

    def _parse_file[Model: BaseModel](self, model: type[Model], name: str) -> Model:
        try:
            return model.model_validate_json(self._read_file(name))
        except ValidationError as error:
            raise self._build_corruption_error(name, describe(error)) from None

    def _build_corruption_error(self, name: str, cause: str) -> InputError:
        return InputError(
            f"state_dir {self._directory}: {name}: {cause}. Move the directory away to reset it"
        )
