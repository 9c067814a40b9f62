"""Training's figures, beside those of the peers, which are not on PyPI."""

from marl_bringup.bench import training
from marl_bringup.bench.figures import Figure, Figures, Setting

IPPO = "JaxMARL's IPPO"
IPPO_SECONDS, IPPO_RETURN = 51.0, -7.1  # tuned, on two slower cores; the quickest of its runs
THESIS_MINUTES = 37.0  # Dailey's, on an RTX 3060


def sprint(setting: Setting) -> Figures:
    seconds = training.seconds_to_return(setting.directory)
    name = f"CPU s to a return of {training.GOAL:g}"
    yield Figure(f"general actor, {name}", seconds["general"], 20, True, IPPO, IPPO_SECONDS, True)
    yield Figure(f"structured actor, which starts there, {name}", seconds["structured"])
    for actor in training.SPRINTS:
        yield Figure(f"{actor} actor, CPU s to the exported file", seconds[f"{actor}_whole"])


def best(setting: Setting) -> Figures:
    result = training.best_return(setting.directory)
    ours, scripted = result["ours"], result["scripted"]
    yield Figure("return in mpe2", ours, scripted, peer="central script", theirs=scripted)
    yield Figure("return in mpe2", ours, peer=IPPO, theirs=IPPO_RETURN, quoted=True)
    yield Figure("95% interval of its paired difference from the script, ±", result["ci95"])
    yield Figure("minutes of training", result["minutes"], 10, less=True)


def thesis(setting: Setting) -> Figures:
    result = training.thesis_minutes(setting.directory)
    name = "spread_paper, minutes for 2 million steps"
    yield Figure(name, result["minutes"], 2, True, "the thesis", THESIS_MINUTES, quoted=True)
    yield Figure("its landmark distance", result["landmark_distance"])
    yield Figure("its collisions", result["collisions"])
