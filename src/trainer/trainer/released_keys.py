"""The scenario keys that the hashes in stored sweeps always include. Never extend these tables.

Any other key counts only when it differs from its default, so adding one changes no hash.
"""

from typing import Any

from marl_core.scenario import Scenario

RELEASED_KEYS = {  # by section
    "": """format task episode_seconds control_rate_hz teams arena start_overlap fast_rate_hz link
        faults guard safety limits settings training""",
    "teams": "name body role count speed mass radius altitude drag speed_cap",
    "teams.drive": """acceleration turn_acceleration turn_rate traction wheels thrust_to_weight
        motor_lag arm""",
    "link": "range delay loss burst",
    "faults": "robot kind start end size",
    "limits": "max_speed max_acceleration max_turn_rate margin reaction geofence",
    "training": """algo arch attention iaac self_play schedule steps worlds episode_seconds robots
        arena_factor speed_factor dynamics_factor leave_probability fault_probability fault_kinds
        clearance own_reward_weight neighbour_velocity discount trace_decay learning_rate epochs
        minibatch buffer_steps imitation_steps entropy_weight first_noise last_noise""",
    "training.iaac": """arch critic discount learning_rate temperature target_rate weight_decay
        minibatch steps_per_update replay_steps precision""",
    "training.self_play": """turn_steps snapshot_steps snapshots swap_steps latest_probability
        scripted_probability milestones crossplay_episodes""",
    "training.schedule": "step settings link arena",
}
RELEASED_SETTINGS = {  # by built-in task
    "spread": "landmark_spacing distance_weight collision_weight count_each_touch",
    "tag": "obstacles obstacle_radius reach catch boundary_weight collision_weight",
    "rescue": """injured lost reach rescue_reward distance_weight collision_weight wall_weight
        awkward_weight step_cost""",
}


def dump_without_new_defaults(scenario: Scenario) -> dict[str, Any]:
    """Return `scenario.model_dump()` without the keys that are unlisted and at their default."""
    released_keys = RELEASED_KEYS | {"settings": RELEASED_SETTINGS.get(scenario.task, "")}

    def omit_defaults(value: Any, non_default: Any, section: str) -> Any:
        if isinstance(value, list):
            items = zip(value, non_default or value, strict=True)
            return [omit_defaults(*item, section) for item in items]
        if not isinstance(value, dict):
            return value
        non_default, released = non_default or {}, released_keys.get(section, "").split()
        return {
            key: omit_defaults(item, non_default.get(key), f"{section}.{key}".lstrip("."))
            for key, item in value.items()
            if key in released or key in non_default
        }

    data: dict[str, Any] = omit_defaults(
        scenario.model_dump(), scenario.model_dump(exclude_defaults=True), ""
    )
    if scenario.task not in RELEASED_SETTINGS:  # a custom task's defaults are the user's values
        data["settings"] = scenario.settings.model_dump()
    return data
