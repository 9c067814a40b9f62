import pytest


@pytest.fixture
def start(start_node, probe_policy):
    defaults = {"policy": probe_policy(), "role": "agent", "body": "uav", "armed": True}
    return lambda namespace="/me", **given: start_node(
        "marl_policy_node", namespace, **defaults | given
    )
