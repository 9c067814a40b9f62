"""Display names and formatting of scores, for the page and the GIF."""

from collections.abc import Collection

UNDEFINED = "n/a"
COMMON_LABELS = {
    "collisions": "Collision ticks",
    "crashes": "UAV crashes",
    "out_of_bounds": "Outside arena",
}
# By task, since a user's task may give one of these names another meaning.
TASK_LABELS = {
    "spread": {"coverage": "Landmark coverage", "landmark_distance": "Landmark distance (m)"},
    "rescue": {
        "rescues_injured": "Injured victims rescued",
        "rescues_lost": "Lost victims rescued",
        "distance": "Distance travelled (m)",
        "distance_per_rescue": "Distance per rescue (m)",
        "awkward": "Reassigned rescues",
        "awkward_rematched": "Reassigned after rematch",
    },
}


def get_score_label(name: str, task: str, roles: Collection[str]) -> str:
    """Return the label of metric `name`. A suffix that is one of `roles` goes in parentheses."""
    labels = COMMON_LABELS | TASK_LABELS.get(task, {})
    if name in labels:
        return labels[name]
    for role in roles:
        if role and (metric := name.removesuffix(f"_{role}")) != name:
            return f"{get_score_label(metric, task, ())} ({role})"
    return name[:1].upper() + name[1:].replace("_", " ")


def format_score(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    return f"{value:.0f}" if value.is_integer() else f"{value:.{1 if abs(value) >= 10 else 3}f}"
