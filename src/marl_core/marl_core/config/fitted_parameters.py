"""Parameters of the reduced-order models, as `marl fit` stores them."""

from functools import cache
from pathlib import Path

from pydantic import PositiveFloat, TypeAdapter, ValidationError

from marl_core.errors import InputError
from marl_core.schema import describe

FITTED_FILE = Path(__file__).parents[1] / "reduced_models.json"
_FILE_SCHEMA = TypeAdapter(dict[str, dict[str, PositiveFloat]])


@cache
def load_builtin_parameters() -> dict[str, dict[str, float]]:
    """Return the parameters of each built-in body."""
    return load_fitted_parameters(FITTED_FILE)


def load_fitted_parameters(file: Path) -> dict[str, dict[str, float]]:
    """Return the parameters in `file`, by body name or `Team.fit_key`. Raises InputError."""
    try:
        return _FILE_SCHEMA.validate_json(file.read_bytes())
    except ValidationError as error:
        raise InputError(f"{file}: {describe(error)}. Delete it, and run `marl fit`") from None
