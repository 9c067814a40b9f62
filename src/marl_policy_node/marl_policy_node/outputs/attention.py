"""Publishing the policy's attention weights, while anything subscribes to them."""

from collections.abc import Iterable

import numpy as np
from rclpy.event_handler import PublisherEventCallbacks
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import String

from marl_core.control.pipeline import AgentPipeline
from marl_core.control.policy_file import Policy
from marl_core.errors import RunError
from marl_core.fleet.protocol import Member
from marl_core.fleet.visualization_messages import (
    ATTENTION_TOPIC,
    Attention,
    AttentionEntry,
    PublishThrottle,
)


class AttentionPublisher:
    """It is best effort, so a slow subscriber cannot block the robot."""

    def __init__(self, node: Node) -> None:
        self._publisher = node.create_publisher(
            String,
            ATTENTION_TOPIC,
            QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT),
            event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
        )
        self._throttle = PublishThrottle(self._publisher)

    def publish(
        self, policy: Policy | None, pipeline: AgentPipeline, members: Iterable[Member]
    ) -> None:
        """Call it after the tick's command is sent, because it runs the policy again."""
        if self._throttle.is_due():
            rows = _compute_entries(policy, pipeline, members) if policy else None
            self._publisher.publish(String(data=Attention(rows=rows).model_dump_json()))


def _compute_entries(
    policy: Policy, pipeline: AgentPipeline, members: Iterable[Member]
) -> list[AttentionEntry] | None:
    """Return None if the policy has no usable `attention` output, which must not halt a robot."""
    if "attention" not in policy.outputs:
        return None
    inputs = pipeline.build_inputs(policy, np.ones((1, 1), dtype=bool))
    try:
        weights = np.asarray(policy.run(inputs._asdict(), ["attention"])["attention"], dtype=float)
    except (RunError, TypeError, ValueError):
        return None
    if weights.shape != inputs.mask.shape or not np.isfinite(weights[inputs.mask]).all():
        return None
    observed = pipeline.observe(["x", "y", "z", "role", "index"]).select(0)
    names = {(member.role, member.index): member.name for member in members}
    mask, entries = inputs.mask & observed.mask, []
    for row, weight in zip(observed.entities[mask].tolist(), weights[mask].tolist(), strict=True):
        role, index = pipeline.entities.role_names[int(row[3])], int(row[4])
        name = names.get((role, index), f"{role} {index}")
        entries.append(AttentionEntry(name=name, position=row[:3], weight=weight))
    return entries
