"""The paper's section 3.3: how far one zeroed robot moves its teammates' attention."""

from typing import Any

import torch
from torch import Tensor

from marl_core.perception.observation import Observation
from trainer.iaac.critic import HEADS, WIDTH, TeammateCritic
from trainer.iaac.discrete import one_hot
from trainer.iaac.learner import Iaac
from trainer.networks.stacked import moments, standardise

EPSILONS = (0.1, 1.0, 10.0)
NEGLIGIBLE = 0.05  # a change of weight, of a total of 1


@torch.no_grad()
def attention_shift(learner: Iaac, rows: Observation) -> dict[str, Any]:
    """Zero each robot j in turn in the states `rows`, [state, robot, ...]. Means over j.

    `embedding` changes only e_j, as the paper's argument does. `everywhere` also puts the zeros
    into the teammates' observations, as a real fault does.
    """
    critic, behaviour = learner.critic, learner.behaviour
    self_state, entities, mask = map(torch.from_numpy, rows)
    present = torch.ones(mask.shape[1], len(mask), dtype=torch.bool)
    generator = torch.Generator()

    def inputs(own: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
        seen = behaviour.perceive(own, others, mask)
        action = one_hot(behaviour.explore(seen, generator.manual_seed(0)).T)
        return seen["features"].permute(1, 2, 0), action

    def encode(parts: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        return critic.encode(*(standardise(x, *s) for x, s in zip(parts, statistics, strict=True)))

    healthy = inputs(self_state, entities)
    statistics = [moments(part, present, pooled=False) for part in healthy]
    own, embedded = encode(healthy)
    before = critic.attend(own, embedded, present).weights
    found = []
    for j in range(len(present)):
        features, action = inputs(*(_zeroed(r, self_state[0, j]) for r in (self_state, entities)))
        action[j] = torch.eye(behaviour.actions)[0, :, None]  # it stands still
        faulty = encode((features, action))
        only = embedded.clone()
        only[j] = faulty[1][j]
        others = torch.arange(len(present)) != j
        entry = _bound(critic, own[others], only[j] - embedded[j])
        for name, encoded in (("embedding", (own, only)), ("everywhere", faulty)):
            change = (critic.attend(*encoded, present).weights - before)[others, j]
            entry[f"{name}/change"] = change.mean()
            entry[f"{name}/size"] = change.abs().mean()
            entry[f"{name}/negligible"] = (change.abs() < NEGLIGIBLE).float().mean()
        found.append(entry)
    return {key: torch.stack([e[key] for e in found]).mean(dim=0).tolist() for key in found[0]}


def _zeroed(rows: Tensor, robot: Tensor) -> Tensor:
    """`rows` with no position or velocity in those that have the role and index of `robot`."""
    its = (rows[..., 4:] == robot[4:]).all(dim=-1, keepdim=True)
    return torch.cat([rows[..., :4] * ~its, rows[..., 4:]], dim=-1)


def _bound(critic: TeammateCritic, own: Tensor, change: Tensor) -> dict[str, Tensor]:
    """P(|ΔS| ≥ ε) at each of EPSILONS, and the paper's bound on it: |W_q| |W_k| δ / (ε √d).

    As the paper assumes, the querying embeddings are scaled to the unit sphere.
    """
    query, key = (layer.weight[0].unflatten(0, (HEADS, -1)) for layer in (critic.query, critic.key))
    unit = torch.nn.functional.normalize(own, dim=1)
    moved = ((query @ unit[:, None]) * (key @ change)).sum(dim=2).abs()  # [robot, head, state]
    norms = torch.linalg.matrix_norm(query, 2) * torch.linalg.matrix_norm(key, 2)
    scale = norms[:, None] * change.norm(dim=0) / WIDTH**0.5
    return {
        "probability": torch.stack([(moved >= epsilon).float().mean() for epsilon in EPSILONS]),
        "bound": torch.stack([(scale / epsilon).clamp_max(1).mean() for epsilon in EPSILONS]),
    }
