"""The learning curve, as a picture."""

import io
import math
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

HIDDEN = ("steps", "crashes", "out_of_bounds")  # the starts of names


def draw_curve(history: Sequence[Mapping[str, float]], title: str) -> bytes:
    """A PNG with one panel for each score in `history`, which has one entry a batch.

    A batch in which a score is undefined leaves a gap.
    """
    all_names = dict.fromkeys(name for entry in history for name in entry)
    names = [name for name in all_names if not name.startswith(HIDDEN)]
    figure = Figure(figsize=(3.2 * len(names), 3.2), layout="constrained")
    figure.suptitle(f"{title}: training episodes, with exploration noise", parse_math=False)
    steps = [entry["steps"] / 1e6 for entry in history]
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        values = [entry.get(name, math.nan) for entry in history]
        axes.plot(steps, values, linewidth=1, marker=".", markersize=2)
        axes.set(title=name, xlabel="million steps")
        axes.grid(alpha=0.3)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110)
    return content.getvalue()
