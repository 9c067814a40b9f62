"""The paper's tables, ours beside its own, and a verdict on each of its claims."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from marl_core.arrays import Floats
from trainer.experiments.report import estimate, picture, shown, table, write_report
from trainer.experiments.rescue import figures
from trainer.experiments.rescue.design import (
    BROKEN,
    CRITICS,
    PUBLISHED_AWKWARD,
    PUBLISHED_DISTANCE_GAP,
    PUBLISHED_FAULTY_SHARES,
    PUBLISHED_SHARES,
    TASKS,
    Design,
)
from trainer.experiments.rescue.results import (
    Results,
    distances,
    divide_by_rescues,
    gather,
    settled,
)
from trainer.experiments.rescue.shift import EPSILONS, NEGLIGIBLE
from trainer.experiments.verdicts import (
    CRITICAL,
    NOT_SHOWN,
    chi_squared,
    nearly_all,
    positive,
    tied,
)

NONE = "no rescues"
FEWEST_RESCUES = 10  # for a chi-squared test: five expected of each robot
DISTINCT = 0.05  # nats between heads that count as different


@dataclass
class Part:
    """A section of the report, and the (claim, evidence, verdict) that rest on it."""

    title: str
    body: list[str]
    claims: list[tuple[str, str, str]]


def write(results: Results, design: Design, out: Path) -> Path:
    healthy, faulty = {}, {}
    for critic in CRITICS:  # [seed, task, food robot]
        healthy[critic] = gather(results, critic, "healthy", "rescues")[:, : design.counted].sum(1)
        cases = [gather(results, critic, "faulty", t, "rescues")[:, :, t] for t in (0, 1)]
        faulty[critic] = np.stack(cases, axis=2).sum(axis=1)
    fault = f"`{BROKEN[0]}` is broken for task 1, and `{BROKEN[1]}` for task 2."
    parts = {
        "Figure 4": _rewards(results, out),
        "Table 2": _participation("participation", "", healthy, PUBLISHED_SHARES, design),
        "Figure 6": _entropy(results, out),
        "Table 3": _awkward(results, design),
        "Figure 9": _distance(results, design, out),
        "Table 4": _participation(
            "participation with a broken robot", fault, faulty, PUBLISHED_FAULTY_SHARES, design
        ),
        "Section 3.3": _shift(results),
    }
    claims = [(source, *claim) for source, part in parts.items() for claim in part.claims]
    text = [
        "## Verdicts",
        f"{design.seeds} seeds of {design.episodes:,} episodes. Each ± is a 95% interval over "
        "seeds, and differences are paired by seed.",
        table(("source", "claim", "ours", "verdict"), claims),
    ]
    for source, part in parts.items():
        text += [f"## {source}: {part.title}", *part.body]
    return write_report(out, text)


def _mean(values: Floats, digits: int = 2) -> str:
    return shown(estimate(values), digits) if np.isfinite(values).any() else NONE


def _rewards(results: Results, out: Path) -> Part:
    rows, claims = [], []
    for cost, label, claim, judge in (
        (False, "without", "the rewards tie", tied),
        (True, "with", "attention earns more", positive),
    ):
        ours, control = (settled(gather(results, c, "return", step_cost=cost)) for c in CRITICS)
        rescues = (
            gather(results, critic, "healthy", "rescues", step_cost=cost).sum(axis=(2, 3)).mean(1)
            for critic in CRITICS
        )
        rows.append((label, _mean(ours, 1), _mean(control, 1), *map(_mean, rescues)))
        gap = f"attention less uniform: {_mean(ours - control, 1)}"
        claims.append((f"{label.capitalize()} the step cost, {claim}", gap, judge(ours - control)))
    header = ["step cost", *(f"{what}, {c}" for what in ("return", "rescues") for c in CRITICS)]
    body = [
        picture(figures.rewards(results), out / "rescue-figure4.png", "Return during training"),
        "Return is a robot's, over the last tenth of training. Rescues are per test episode.",
        table(header, rows),
    ]
    return Part("reward", body, claims)


def _participation(
    title: str,
    note: str,
    counts: dict[str, Floats],
    published: Mapping[str, tuple[tuple[float, float], ...]],
    design: Design,
) -> Part:
    rows, claims = [], []
    for critic in CRITICS:
        total, chi = counts[critic].sum(axis=2), chi_squared(counts[critic])
        share = counts[critic][..., 0] / np.maximum(total, 1)
        for task, name in enumerate(TASKS):
            seeds = zip(share[:, task], chi[:, task], total[:, task], strict=True)
            rows.append(
                (
                    *(critic, name, "{:.3f} (χ² {:g})".format(*published[critic][task])),
                    *(f"{s:.3f} (χ² {c:.1f}, n {n:.0f})" if n else NONE for s, c, n in seeds),
                    _mean(np.maximum(share, 1 - share)[total[:, task] > 0, task]),
                )
            )
        even = critic == "attention"
        tested = total >= FEWEST_RESCUES
        passed = (chi[tested] < CRITICAL) == even
        claims.append(
            (
                f"With {critic} weights, the food robots share each task "
                f"{'evenly' if even else 'unevenly'}{' despite a broken robot' if note else ''}",
                f"χ² {'<' if even else '≥'} {CRITICAL} in {passed.sum()} of {tested.sum()} tests",
                nearly_all(passed) if tested.any() else NOT_SHOWN,
            )
        )
    seeds_header = (f"seed {seed}" for seed in range(design.seeds))
    intro = (
        f"The share of `food0` in each task's n rescues, over {design.counted} episodes. Which "
        f"robot takes which task is arbitrary, so the mean is of the larger share. {note}"
    )
    header = ("critic", "task", "published", *seeds_header, "larger share")
    return Part(title, [intro.strip(), table(header, rows)], claims)


def _entropy(results: Results, out: Path) -> Part:
    final = settled(gather(results, "attention", "entropy"))  # [seed, robot, head]
    robots = results["attention", True][0]["robots"]
    rows = [
        (name, _mean(final[:, robot].min(axis=1), 3), _mean(final[:, robot].max(axis=1), 3))
        for robot, name in enumerate(robots)
    ]
    spread = np.ptp(final, axis=2).mean(axis=1)
    body = [
        picture(figures.entropies(results), out / "rescue-figure6.png", "Entropy of each head"),
        "In nats, over the last tenth of training. Uniform weights have "
        f"{math.log(len(robots) - 1):.3f}.",
        table(("robot", "its lowest head", "its highest head"), rows),
    ]
    claim = (
        f"A robot's heads differ in entropy, here by over {DISTINCT} nats",
        f"highest less lowest: {_mean(spread, 3)}",
        positive(spread - DISTINCT),
    )
    return Part("attention entropy", body, [claim])


def _awkward(results: Results, design: Design) -> Part:
    rows, overall = [], {}
    for critic in CRITICS:
        awkward, rescues = (
            gather(results, critic, "healthy", key).sum(axis=1) for key in ("awkward", "rescues")
        )
        overall[critic] = divide_by_rescues(awkward.sum(axis=(1, 2)), rescues.sum(axis=(1, 2)))
        for task, name in enumerate(TASKS):
            row = [critic, name]
            for robot, published in enumerate(PUBLISHED_AWKWARD[critic][task]):
                some = rescues[:, task, robot] > 0
                rates = awkward[some, task, robot] / rescues[some, task, robot]
                row += [f"{published:.2f}", _mean(rates)]
            rows.append(row)
    header = ("critic", "task", "`food0`, published", "ours", "`food1`, published", "ours")
    intro = f"The share of a food robot's rescues that are awkward, in {design.tests[-1]} episodes."
    gap = overall["uniform"] - overall["attention"]
    evidence = ", ".join(f"{critic} {_mean(overall[critic])}" for critic in CRITICS)
    claim = "Attention cooperates less awkwardly", f"{evidence}; gap {_mean(gap)}", positive(gap)
    return Part("awkward cooperation", [intro, table(header, rows)], [claim])


def _distance(results: Results, design: Design, out: Path) -> Part:
    stages = {"early": design.early, "healthy": design.episodes}
    cost = {
        (critic, stage): distances(results, critic, stage, design.tests)[:, -1]
        for critic in CRITICS
        for stage in stages
    }

    def claim(text: str, lower: tuple[str, str], higher: tuple[str, str]) -> tuple[str, str, str]:
        logs = np.log(np.maximum(cost[higher], 1e-9) / np.maximum(cost[lower], 1e-9))
        log = estimate(-logs)
        if (mean := log["mean"]) is None:
            return text, NONE, NOT_SHOWN
        ends = (math.exp(min(mean + s * (log["ci95"] or 0), 20)) for s in (0, -1, 1))
        return text, "ratio {:.2f} ({:.2f} to {:.2f})".format(*ends), positive(logs)

    early, late = (f"After {count:,} episodes" for count in stages.values())
    claims = [
        claim(f"{early}, uniform travels less", ("uniform", "early"), ("attention", "early")),
        claim(f"{late}, attention travels less", ("attention", "healthy"), ("uniform", "healthy")),
        *(claim(f"Training shortens {c}'s trips", (c, "healthy"), (c, "early")) for c in CRITICS),
    ]
    published = ("above 0", f"{PUBLISHED_DISTANCE_GAP}")
    rows = []
    for (stage, count), gap in zip(stages.items(), published, strict=True):
        ours, control = (cost[critic, stage] for critic in CRITICS)
        rows.append((f"{count:,}", _mean(ours), _mean(control), _mean(ours - control), gap))
    figure = figures.distance(results, design)
    body = [
        picture(figure, out / "rescue-figure9.png", "Distance per rescue"),
        f"Metres that the team travels for each rescue, over {design.tests[-1]} episodes. "
        "A seed with no rescue is excluded.",
        table(("training episodes", *CRITICS, "difference", "published difference"), rows),
    ]
    return Part("distance per rescue", body, claims)


def _shift(results: Results) -> Part:
    def of(key: str) -> Floats:
        return gather(results, "attention", "shift", key)

    def changes() -> Iterator[list[str]]:
        for key, label in (
            ("embedding", "its own embedding, as in the paper"),
            ("everywhere", "every robot's observation"),
        ):
            yield [label, *(_mean(of(f"{key}/{n}"), 3) for n in ("change", "size", "negligible"))]

    probability, bound = of("probability"), of("bound")
    chances = [
        (f"{epsilon:g}", _mean(probability[:, n], 3), _mean(bound[:, n], 3))
        for n, epsilon in enumerate(EPSILONS)
    ]
    body = [
        "Each robot in turn reads zero. This is the change in the weight that a teammate's head "
        "gives it, over the states of the test episodes.",
        table(("the zeros reach", "mean", "mean size", f"share under {NEGLIGIBLE}"), changes()),
        "The chance that a score moves by ε, with the querying embedding on the unit sphere:",
        table(("ε", "measured", "the paper's bound, at most 1"), chances),
    ]
    within = probability <= bound
    claims = [
        (
            "The bound on a score's change is met",
            f"in {within.sum()} of {within.size} cases",
            nearly_all(within),
        ),
        (
            f"A zeroed robot moves most weights negligibly, here by under {NEGLIGIBLE}",
            f"share: {_mean(of('embedding/negligible'))}",
            positive(of("embedding/negligible") - 0.5),
        ),
    ]
    return Part("a zeroed robot and the attention weights", body, claims)
