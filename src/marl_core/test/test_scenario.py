"""The scenario schema, and scenario files as people save them."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from marl_core.errors import InputError
from marl_core.scenario import parse_scenario
from marl_core.scenario_file import load_scenario

TEXT = """\
format: 1
task: spread
teams:
  - {name: uav, body: uav, role: agent, count: 2}  # 4 m² each
"""
BOMB = TEXT + "x-lists:\n  - &a0 [x, x]\n"
BOMB += "".join(f"  - &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
BOMB += "training: {schedule: [{step: 1, settings: {landmark_spacing: *a12}}]}"
MERGE_BOMB = TEXT + "x-0: &a0 {loss: 0}\n"
MERGE_BOMB += "".join(f"x-{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))


def team(**keys):
    return {"name": "uav", "body": "uav", "role": "agent", "count": 2} | keys


def parse(**keys):
    return parse_scenario({"format": 1, "task": "spread", "teams": [team()]} | keys, "mine.yaml")


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "mine.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_scenario(path)

    return load


@pytest.mark.parametrize(
    ("keys", "wrong", "right"),
    [
        ({"episode_second": 5}, "episode_second", "episode_seconds"),
        ({"teams": [team(sped=1)]}, "sped", "speed"),
        ({"link": {"rnage": 1}}, "rnage", "range"),
        ({"settings": {"landmark_space": 1}}, "landmark_space", "landmark_spacing"),
        ({"training": {"learningrate": 1}}, "learningrate", "learning_rate"),
        ({"task": "spred"}, "spred", "spread"),
        ({"teams": [team(role="agnet")]}, "agnet", "agent"),
    ],
)
def test_a_misspelt_name_suggests_the_nearest(keys, wrong, right):
    with pytest.raises(InputError, match=rf"mine.yaml: .*'{wrong}'\. Did you mean '{right}'"):
        parse(**keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"format": 2}, "format: .*got 2"),
        ({"episode_seconds": -1}, "episode_seconds: .*got -1"),
        ({"episode_seconds": 0.01}, "episode_seconds: 0.01 is under one control tick"),
        ({"episode_seconds": "20 s"}, "episode_seconds: .*got '20 s'"),
        ({"control_rate_hz": math.nan}, "control_rate_hz: .*got nan"),
        ({"link": {"range": math.inf}}, "link.range: .*got inf"),
        ({"link": 5}, "link: should be a mapping"),
        ({"teams": []}, "teams: .*at least 1"),
        ({"teams": [team(body="boat")]}, "teams.0.body: .*'rover'.*got 'boat'"),
        ({"teams": [team(speed=40)]}, "teams.0.speed: .*got 40"),
        ({"teams": [team(count=True)]}, "teams.0.count.*got True"),
        ({"teams": [team(count=2.5)]}, "teams.0.count.*got 2.5"),
        ({"teams": [team(count=[3, 1])]}, "teams.0.count: .*low to high"),
        ({"teams": [team(count=[1, 2, 3])]}, "teams.0.count: .*range of two"),
        ({"teams": [team(count=[0, 2])]}, "counts must add up to 1"),
        ({"teams": [team(name="my-uav")]}, "teams.0.name: .*ROS name.*'my-uav'"),
        ({"teams": [team(), team()]}, "'uav' is used twice"),
        ({"teams": [team(count=11), team(name="uav1")]}, "'uav10' is used twice"),
        ({"arena": 0.2}, "2 robots do not fit"),
        ({"settings": {"landmark_spacing": 9}}, "2 landmarks do not fit"),
    ],
)
def test_a_bad_value_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        parse(**keys)


@given(
    st.sampled_from(["task", "teams", "arena", "link", "settings", "training", "episode_seconds"]),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "uav"]),
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.dictionaries(st.sampled_from([*team(), "range", "robots", 1]), inner, max_size=4)
        ),
        max_leaves=6,
    ),
)
def test_any_value_gives_a_scenario_or_an_input_error(key, value):
    try:
        scenario = parse(**{key: value})
    except InputError as error:
        assert str(error).startswith("mine.yaml: ")
    else:
        assert scenario.changed() == scenario


def test_robots_are_named_by_team_and_indexed_by_role(spread):
    names = [(robot.name, robot.index) for robot in spread.robots]
    assert names == [("uav0", 0), ("uav1", 1), ("rover0", 2), ("rover1", 3)]


def test_a_body_brings_its_own_defaults():
    uav, rover = parse(teams=[team(), team(name="rover", body="rover", mass=7)]).teams
    assert (uav.speed, uav.mass, rover.speed, rover.mass) == (1.0, 0.5, 0.5, 7)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(1, 200))
def test_resizing_keeps_proportions_and_density(counts, total):
    teams = [team(name=name, count=count) for name, count in zip("abcd", counts, strict=False)]
    for before in (parse(teams=teams), parse(teams=teams, arena=3.0)):
        after = before.with_robots(total)
        assert len(after.robots) == total
        for count, resized in zip(counts, after.teams, strict=True):
            assert abs(resized.count[1] - total * count / sum(counts)) < 1
        area = before.half_width(sum(counts)) ** 2 / sum(counts)
        assert after.half_width(total) ** 2 / total == pytest.approx(area)


def test_spread_has_four_square_metres_a_robot(spread):
    assert (2 * spread.with_robots(9).half_width(9)) ** 2 == pytest.approx(36)


@pytest.mark.parametrize("total", [0, -3, 10**6])
def test_an_impossible_fleet_size_is_refused(spread, total):
    with pytest.raises(InputError, match=f"not {total}"):
        spread.with_robots(total)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        f"---\n{TEXT}...\n",
        TEXT.rstrip(),
    ],
    ids=["crlf", "bom", "utf-16", "markers", "no final newline"],
)
def test_a_file_loads_however_an_editor_saved_it(load, content):
    assert load(content) == parse()


def test_anchors_and_merge_keys_are_followed(load):
    scenario = load(TEXT.replace("- {", "- &base {") + "  - {<<: *base, name: high, altitude: 2}")
    assert scenario == parse(teams=[team(), team(name="high", altitude=2)])


def test_a_key_of_its_own_may_hold_anchors(load):
    text = "x-flyer: &flyer {body: uav, role: agent}\nformat: 1\ntask: spread\n"
    assert load(text + "teams: [{<<: *flyer, name: uav, count: 2}]") == parse()


def test_numbers_and_switches_are_read_as_meant(load):
    text = TEXT.replace("count: 2", "count: [2.0, 2], speed: ") + "arena: 2\nguard: off\n"
    scenario = load(text + "safety: Yes\ntraining: {steps: 2e6}")
    assert scenario == parse(arena=2.0, guard=False, safety=True, training={"steps": 2_000_000})


def test_a_size_that_does_not_suit_the_file_names_the_file(tmp_path):
    (tmp_path / "mine.yaml").write_text(TEXT + "faults: [{robot: uav1, kind: zero}]")
    with pytest.raises(InputError, match=r"mine\.yaml, resized: .*'uav1'"):
        load_scenario(tmp_path / "mine.yaml", robots=1)


def test_an_exponent_without_a_point_is_a_number(load):
    assert load(TEXT + "training: {learning_rate: 1e-3}").training.learning_rate == 0.001


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT + "task: spread", 'duplicate key "task"'),
        (TEXT.replace("  -", "\t-"), "line 4"),
        (TEXT.encode("latin-1"), "not valid YAML"),
        (TEXT + "arena: !!python/name:math.pi", "not valid YAML"),
        (TEXT.replace("teams:", "teams: &a [*a]\nx-teams:"), "line 3: aliases are recursive"),
        (BOMB, "expand to over 1,000,000 characters"),
        (MERGE_BOMB, "expand to over 1,000,000 characters"),
        (TEXT + "guard: !!bool maybe", "line 5: 'maybe' is not a valid bool"),
        ("", "should be a mapping"),
        ("- 1", "should be a mapping"),
        ("format: 1", "task: Field required"),
    ],
    ids=[
        "duplicate key",
        "tab",
        "latin-1",
        "python tag",
        "loop",
        "bomb",
        "merge bomb",
        "tagged value",
        "empty",
        "list",
        "missing key",
    ],
)
def test_a_broken_file_is_named_with_its_fault(load, content, message):
    with pytest.raises(InputError, match=f"(?s)mine.yaml.*{message}"):
        load(content)


@pytest.mark.parametrize(
    "tag", ["bool", "int", "float", "timestamp", "binary", "set", "omap", "pairs", "seq", "map"]
)
@pytest.mark.parametrize("value", ["maybe", "''", "[[1]]", "{[{}]: 1}", "[{a: 1}, {a: 2}]"])
def test_invalid_tagged_value_raises_input_error(load, tag, value):
    with pytest.raises(InputError, match=r"mine\.yaml"):
        load(f"{TEXT}guard: !!{tag} {value}")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml: No such file"):
        load_scenario(tmp_path / "absent.yaml")
