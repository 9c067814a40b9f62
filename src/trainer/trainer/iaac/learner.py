"""IAAC's learner: collect episodes, then update the critic and the actors from the buffer."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from marl_core.perception.fault_schedule import get_fault_mask
from marl_core.scenario import ALL, Scenario
from trainer.devices import on_cpu
from trainer.domain_randomization import TrainingEnv
from trainer.iaac.behaviour import ActionSample, ActorAdapter, Seen, StateBatch, team_sum
from trainer.iaac.continuous import Continuous
from trainer.iaac.critic import HEADS, Attended, TeammateCritic
from trainer.iaac.direct import Direct
from trainer.iaac.discrete import Discrete
from trainer.iaac.replay import Experience, Replay
from trainer.networks.registry import get_architecture_type
from trainer.networks.stacked import moments, standardise

SCORE_PENALTY = 1e-3  # on the square of each head's attention scores
CRITIC_GRADIENT_NORM = 10.0  # for each robot
BEHAVIOURS: dict[str, Callable[[Scenario], ActorAdapter]]
BEHAVIOURS = {"separate": Discrete, "structured": Continuous}
NETWORKS = ("behaviour", "critic", "target_behaviour", "target_critic")
PARTS = (*NETWORKS, "actor_optimiser", "critic_optimiser", "replay")


def product_precision(setting: str) -> torch.dtype:
    """bfloat16 where the CPU multiplies it natively. Weights and losses are always float32."""
    abilities = torch.cpu.get_capabilities()
    native = abilities.get("avx512_bf16") or abilities.get("amx_bf16")
    return torch.bfloat16 if setting == "auto" and native else torch.float32


class Iaac:
    """One team's learner. It has no schedules, so a run can be extended to any length."""

    def __init__(self, scenario: Scenario, seed: int, device: str = "cpu") -> None:
        self.scenario, self.seed, self.device = scenario, seed, device
        self.settings = settings = scenario.training.iaac
        self.discount = (
            scenario.training.discount if settings.discount is None else settings.discount
        )
        self.precision = product_precision(settings.precision if device == "cpu" else "float32")
        self.names = [robot.name for robot in scenario.robots]
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            separate = settings.arch == "separate"
            self.behaviour: ActorAdapter = BEHAVIOURS.get(get_architecture_type(scenario), Direct)(
                scenario
            )
            self.critic = TeammateCritic(
                len(self.names) if separate else 1,
                self.behaviour.features,
                self.behaviour.actions,
                uniform=settings.critic == "uniform",
            )
        self.actor = self.behaviour.to(device).actor
        self.critic.to(device)
        self.target_behaviour = copy.deepcopy(self.behaviour).requires_grad_(False)
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.actor_optimiser = torch.optim.Adam(
            self.behaviour.parameters(), settings.learning_rate * self.behaviour.pace, fused=True
        )
        self.critic_optimiser = torch.optim.Adam(
            self.critic.parameters(),
            settings.learning_rate,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        batch_steps = scenario.training.worlds * scenario.ticks * len(self.names)
        self.replay = Replay(max(settings.replay_steps // batch_steps, 1), pooled=not separate)
        self.generator = torch.Generator().manual_seed(seed)
        self.unspent_steps = 0  # collected, but too few for one more update

    @property
    def actors(self) -> dict[str, nn.Module]:
        return {ALL: self.actor}

    def networks(self) -> dict[str, nn.Module]:
        return {name: getattr(self, name) for name in NETWORKS}

    def collect(self, episodes: TrainingEnv, progress: float) -> Experience:
        """Explore to the end of `episodes`, which are the run's next batch."""
        self.replay.refill(self._play_again)
        explore = on_cpu(self.behaviour).explore
        return self._play(episodes, lambda seen: explore(seen, self.generator))

    def _play_again(self, batch: int, actions: Tensor) -> Experience:
        episodes = TrainingEnv(self.scenario, self.seed, batch)
        return self._play(episodes, lambda _: actions[episodes.tick])

    @torch.no_grad()
    def _play(self, episodes: TrainingEnv, act: Callable[[Seen], Tensor]) -> Experience:
        behaviour = on_cpu(self.behaviour)
        ticks, actions, rewards = [], [], []
        while True:
            rows, _ = episodes.observe(behaviour.columns)
            present = episodes.state.robots.present
            zeroed = present & get_fault_mask(episodes.active_faults, "zero", "broken")
            seen = behaviour.perceive(*map(torch.from_numpy, rows))
            ticks.append(seen | {"present": torch.tensor(present), "zeroed": torch.tensor(zeroed)})
            if episodes.truncated:
                break
            actions.append(act(ticks[-1]))
            outcome = episodes.step(behaviour.command(actions[-1]).numpy()).outcome
            reward = outcome.team + self.scenario.training.own_reward_weight * outcome.own
            rewards.append(torch.tensor(reward, dtype=torch.float32))
        seen = {name: torch.stack([tick[name] for tick in ticks]) for name in ticks[0]}
        return Experience(
            seen, torch.stack(actions), torch.stack(rewards), episodes.compute_scores()
        )

    def update(self, experience: Experience, progress: float) -> dict[str, float]:
        """Keep a batch, and make the updates that it pays for.

        Returns the mean of each loss, and the last minibatch's entropy of each attention head.
        """
        self.replay.add(experience)
        steps = self.unspent_steps + int(experience.present[:-1].sum())
        updates, self.unspent_steps = divmod(steps, self.settings.steps_per_update)
        if not updates:
            return {}
        losses = []
        for _ in range(updates):
            batch = self.replay.sample(self.settings.minibatch, self.generator, self.device)
            now, then = self.moment(batch.now), self.moment(batch.then)
            onward = self.target_behaviour.choose(then, self.generator)
            choice = self.behaviour.choose(now, self.generator)
            now, then = self._informed(now, choice), self._informed(then, onward)
            value, weights = self._improve_critic(
                now,
                self.behaviour.recall(batch.action, choice),
                self.targets(batch.reward.T, then, onward),
                stays=then.present,
            )
            losses.append(torch.stack([self._improve_actors(now, choice), value]))
            self._move_targets()
        means = (torch.stack(losses).mean(dim=0) / len(self.names)).tolist()
        return dict(zip(("policy", "value"), means, strict=True)) | self._entropies(weights, now)

    def moment(self, seen: Seen) -> StateBatch:
        """Standardise a minibatch by its own statistics, once for every network that reads it."""
        present = seen["present"].T.contiguous()
        features = seen["features"].permute(1, 2, 0).contiguous()
        return StateBatch(seen, present, *self._standardised(features, present))

    def _informed(self, moment: StateBatch, choice: ActionSample) -> StateBatch:
        """The moment with what the actor makes of it, such as how far its goal is."""
        if choice.summary is None:
            return moment
        summary, _ = self._standardised(choice.summary, moment.present)
        return moment._replace(features=torch.cat([moment.features, summary], dim=1))

    def _standardised(
        self, values: Tensor, present: Tensor
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        statistics = moments(values, present, pooled=not self.behaviour.separate)
        return (standardise(values, *statistics) * present[:, None]).to(self.precision), statistics

    def attend(self, critic: TeammateCritic, moment: StateBatch, action: Tensor) -> Attended:
        action, _ = self._standardised(action, moment.present)
        return critic.attend(*critic.encode(moment.features, action), moment.present)

    @torch.no_grad()
    def targets(self, reward: Tensor, then: StateBatch, choice: ActionSample) -> Tensor:
        """y = r + γ Q'(o', a') - T log π'(a'), [robot, batch]. A time limit is not an end."""
        context = self.attend(self.target_critic, then, choice.action).context
        onward = self.discount * self.target_critic.value_of(context, choice.action)
        return reward + onward - self.settings.temperature * choice.log_probability

    def _improve_critic(
        self, now: StateBatch, action: Tensor, target: Tensor, stays: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the squared error and the attention weights.

        A robot's last step before it leaves has nothing to bootstrap from, and is left out.
        """
        robots = len(self.names)
        context, scores, weights = self.attend(self.critic, now, action)
        error = (self.critic.value_of(context, action) - target).square()
        loss = team_sum(error, now.present & stays)
        teammates = (now.present.sum(dim=0) - 1).clamp_min(1)
        penalty = team_sum(scores.square().sum(dim=(1, 2)) / teammates, now.present)
        self.critic_optimiser.zero_grad()
        (loss + SCORE_PENALTY * penalty).backward()
        for parameter in self.critic.shared_parameters():
            assert parameter.grad is not None
            parameter.grad /= robots
        torch.nn.utils.clip_grad_norm_(self.critic.parameters(), CRITIC_GRADIENT_NORM * robots)
        self.critic_optimiser.step()
        return loss.detach(), weights.detach()

    def _improve_actors(self, now: StateBatch, choice: ActionSample) -> Tensor:
        with torch.no_grad():
            context = self.attend(self.critic, now, choice.action).context
        loss = self.behaviour.loss(now, choice, self.critic, context, self.settings.temperature)
        if self.critic_optimiser.state[self.critic.out.weight]["step"] > self.behaviour.warm_up:
            self.actor_optimiser.zero_grad()
            loss.backward(inputs=[p for p in self.behaviour.parameters() if p.requires_grad])
            self.behaviour.clip_gradients()
            self.actor_optimiser.step()
        return loss.detach()

    @torch.no_grad()
    def _move_targets(self) -> None:
        for target, live in (
            (self.target_behaviour, self.behaviour),
            (self.target_critic, self.critic),
        ):
            for old, new in zip(target.parameters(), live.parameters(), strict=True):
                old.lerp_(new, self.settings.target_rate)

    def _entropies(self, weights: Tensor, now: StateBatch) -> dict[str, float]:
        """In nats: each robot's if they have their own networks, and otherwise their mean."""
        entropy = (torch.special.entr(weights).sum(dim=1) * now.present[:, None]).sum(dim=2)
        counts, names = now.present.sum(dim=1, keepdim=True), self.names
        if not self.behaviour.separate:
            entropy, counts, names = entropy.sum(dim=0, keepdim=True), counts.sum(), ["all"]
        means = (entropy / counts.clamp_min(1)).tolist()
        return {
            f"entropy/{name}/{head}": heads[head]
            for name, heads in zip(names, means, strict=True)
            for head in range(HEADS)
        }

    def state_dict(self) -> dict[str, Any]:
        """Everything that the next update depends on."""
        parts = {name: getattr(self, name).state_dict() for name in PARTS}
        return parts | {"generator": self.generator.get_state(), "unspent": self.unspent_steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in PARTS:
            getattr(self, name).load_state_dict(state[name])
        self.generator.set_state(state["generator"])
        self.unspent_steps = state["unspent"]
