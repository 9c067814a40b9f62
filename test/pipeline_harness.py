"""Building an `AgentPipeline` on hand-written data."""

import numpy as np

from marl_core.control.pipeline import AgentPipeline, PipelineConfig
from marl_core.draws import Draws
from marl_core.perception.entity_table import ArrayTable
from marl_core.perception.sensors import READING


def create_pipeline(table, roles, robot_count=1):
    """Return a pipeline for row 0 of `table` [world, row, column], after one tick of odometry."""
    names, draws = [f"robot{n}" for n in range(robot_count)], Draws(0, np.arange(len(table)))
    entities = ArrayTable(table, roles, robot_count)
    pipeline = AgentPipeline(PipelineConfig(0.1, guard=False), entities, names, 1, draws)
    sent = np.ones((len(table), robot_count), dtype=bool)
    pipeline.receive(0.0, table[:, :robot_count, : len(READING)], sent)
    return pipeline


def run_graph(policy, observation, output="action"):
    return policy.run(observation._asdict(), [output])[output]
