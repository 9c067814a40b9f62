"""MA-POCA's targets."""

import torch
from torch import Tensor


def lambda_returns(
    reward: Tensor, value: Tensor, present: Tensor, discount: float, trace_decay: float
) -> Tensor:
    """Each robot's return, [tick, world, robot]: G_t = r_t + γ((1 - λ) V_t+1 + λ G_t+1).

    `reward` is [tick, world]. `value` [tick + 1, world] and `present` [tick + 1, world, robot]
    include the state after the last tick. A robot's episode ends in one of three ways:

    - The time limit: the world would go on, so G = r + γ V of the last state.
    - The whole team is gone: a real end, so G = r.
    - It leaves, and its team goes on: G = r + γ V of the team that is left. It is credited with
      what its actions lead to after it has gone.
    """
    value = (value * present.any(dim=2))[..., None]
    returns = value.new_empty(present[1:].shape)
    following = value[-1].expand_as(returns[0])
    for tick in reversed(range(len(reward))):
        onward = torch.where(present[tick + 1], following, value[tick + 1])
        blend = (1 - trace_decay) * value[tick + 1] + trace_decay * onward
        following = returns[tick] = reward[tick, :, None] + discount * blend
    return returns
