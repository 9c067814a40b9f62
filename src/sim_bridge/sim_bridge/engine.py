"""PyBullet itself, imported without the banner that it prints."""

import os

_stderr = os.dup(2)
with open(os.devnull, "w") as _null:
    os.dup2(_null.fileno(), 2)
try:
    import pybullet as bullet
finally:
    os.dup2(_stderr, 2)
    os.close(_stderr)

GRAVITY = 9.81

__all__ = ["GRAVITY", "bullet"]
