"""The actor that robots run, and the critic that trains it.

The actor keeps features first and the batch last, [feature, row, batch]: its rows are few, so
only the batch axis is long enough for vector instructions.
"""

from trainer.networks.base import Network

__all__ = ["Network"]
