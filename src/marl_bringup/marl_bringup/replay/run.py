"""Open-loop replay: offline nodes receive a bag's messages, and their commands are compared."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tqdm import tqdm

from marl_bringup.replay.bag import Bag, Record
from marl_bringup.replay.differences import Differences
from marl_bringup.replay.offline_nodes import OfflinePolicyNode
from marl_bringup.replay.operator_stops import CommandFilter, find_stop_intervals
from marl_core.errors import InputError
from marl_core.fleet.cdr import SECOND, read_stamp, unpack_twist, unpack_twist_stamped
from marl_core.fleet.protocol import ENTITIES_TOPIC, TICK_TOPIC, Tick
from marl_core.perception.link import HISTORY_LENGTH
from marl_policy_node.inputs.topic_cache import TopicCache, get_marker_stamp

REORDER_WINDOW_TICKS = 50  # maximum lag between two topics in a bag
MESSAGE_TYPES = {"odometry": "Odometry", "pose": "PoseStamped"}


@dataclass
class ReplayResult:
    """`gap_count` is the number of ticks skipped because some of their messages are missing."""

    robots: dict[str, Differences]
    gap_count: int = 0
    notes: list[str] = field(default_factory=list)


def replay_bag(bag: Bag, cache: TopicCache, nodes: Sequence[OfflinePolicyNode]) -> ReplayResult:
    """Match messages by tick if the bag has `TICK_TOPIC`, and otherwise by receive time."""
    bag.require_type(ENTITIES_TOPIC, "MarkerArray")
    bag.require_type(TICK_TOPIC, "String")
    for member in cache.members.values():
        bag.require_type(member.topic, MESSAGE_TYPES[member.source.odom_type])
    has_ticks = TICK_TOPIC in bag.types
    for node in nodes:
        bag.require_type(node.topic, "TwistStamped", *["Twist"] * (not has_ticks))
    if ENTITIES_TOPIC not in bag.types and has_ticks:
        raise InputError(f"bag {bag.path} lacks {ENTITIES_TOPIC}, which the policy needs")
    player = (_TickPlayer if has_ticks else _TimePlayer)(bag, cache, nodes)
    player.play()
    result = player.finish()
    expected_topics = [
        *player.names_by_topic,
        *player.nodes_by_topic,
        *[ENTITIES_TOPIC] * (not cache.entities),
    ]
    if missing_topics := [topic for topic in expected_topics if topic not in bag.types]:
        result.notes.append(f"the bag has no message on {', '.join(missing_topics)}")
    if result.gap_count:
        result.notes.append(f"{result.gap_count} incomplete ticks were skipped")
    if not any(robot.commands for robot in result.robots.values()):
        raise InputError("; ".join([f"bag {bag.path} has no command to compare", *result.notes]))
    return result


class _Player:
    def __init__(self, bag: Bag, cache: TopicCache, nodes: Sequence[OfflinePolicyNode]) -> None:
        self.names_by_topic = {member.topic: name for name, member in cache.members.items()}
        self.nodes_by_topic = {node.topic: node for node in nodes}
        self._bag, self._cache = bag, cache
        self._result = ReplayResult(
            {node.name: Differences() for node in nodes}, notes=[*bag.notes]
        )
        intervals = find_stop_intervals(bag, list(self._result.robots))
        self._filters = {
            name: CommandFilter(differences, intervals[name])
            for name, differences in self._result.robots.items()
        }
        self._warm_up_count = 0

    def finish(self) -> ReplayResult:
        for command_filter in self._filters.values():
            command_filter.close()
        if count := sum(command_filter.excluded_count for command_filter in self._filters.values()):
            self._result.notes.append(
                f"{count} commands were not compared: an operator had stopped or disarmed the robot"
            )
        if self._warm_up_count:
            self._result.notes.append(
                f"{self._warm_up_count} commands were not compared: the bag starts in mid-episode, "
                "and they depend on earlier state of the link or the safety filter"
            )
        return self._result

    def _run_policy(
        self, robot: OfflinePolicyNode, record: Record | None, is_warm_up: bool = False
    ) -> None:
        """Run one control tick, and compare its command with that of `record`."""
        candidate = robot.compute_command()
        if not record:
            return
        stamped = self._bag.types[record.topic].endswith("Stamped")
        recorded = unpack_twist_stamped(record.raw)[1] if stamped else unpack_twist(record.raw)
        command_filter = self._filters[robot.name]
        is_foreign = any(recorded) and command_filter.is_stopped(record.seconds, record.seconds)
        robot.record_command(None if is_foreign else recorded)
        if record.is_context:
            return
        if is_warm_up:
            self._warm_up_count += 1
        else:
            command_filter.add(candidate, recorded, record.seconds)

    def _read_records(self) -> Iterator[Record]:
        topics = {*self.names_by_topic, *self.nodes_by_topic, ENTITIES_TOPIC, TICK_TOPIC}
        total = self._bag.count_records(topics)
        yield from tqdm(
            self._bag.read_records(topics), total=total, unit="message", leave=False, disable=None
        )


class _TimePlayer(_Player):
    """Runs the candidate at the time of each recorded command, limited to its control rate."""

    def play(self) -> None:
        for record in self._read_records():
            now = 1.0 + record.seconds
            if record.topic in self.names_by_topic:
                self._cache.receive_odometry(self.names_by_topic[record.topic], record.raw, now)
            elif record.topic == ENTITIES_TOPIC:
                self._cache.receive_entities(self._bag.parse_message(record).markers)
            else:
                robot = self.nodes_by_topic[record.topic]
                if robot.name in self._cache.odometry and robot.is_due(now, None):
                    robot.inputs.update_at_time(now)
                    self._run_policy(robot, record)


class _TickPlayer(_Player):
    """Matches messages by header stamp, as in lockstep. Later duplicates are ignored."""

    def play(self) -> None:
        self._records_by_stamp: dict[int, dict[str, Record]] = defaultdict(dict)
        self._markers_by_stamp: dict[int, list[object]] = {}
        self._first_tick: Tick | None = None
        ticks: deque[Tick] = deque()
        latest_tick = None
        for record in self._read_records():
            if record.topic == TICK_TOPIC:
                if (tick := self._bag.parse_json(record, Tick)) != latest_tick:
                    ticks.append(latest_tick := tick)
                if len(ticks) > REORDER_WINDOW_TICKS:
                    self._replay_tick(ticks.popleft())
            elif record.topic == ENTITIES_TOPIC:
                markers = self._bag.parse_message(record).markers
                self._markers_by_stamp[get_marker_stamp(markers)] = markers
            else:
                self._records_by_stamp[read_stamp(record.raw)].setdefault(record.topic, record)
        for tick in ticks:
            self._replay_tick(tick)

    def _replay_tick(self, tick: Tick) -> None:
        records = self._records_by_stamp.pop(tick.stamp, {})
        for stamp in [stamp for stamp in self._records_by_stamp if stamp < tick.stamp]:
            del self._records_by_stamp[stamp]
        # A real-time halt is stamped between ticks. A lockstep shutdown command is 1 ns after one.
        period = min(robot.period for robot in self.nodes_by_topic.values()) * SECOND
        for stamp in sorted(s for s in self._records_by_stamp if 1 < s - tick.stamp < period):
            halts = self._records_by_stamp[stamp].items()
            records = {
                topic: record for topic, record in halts if topic in self.nodes_by_topic
            } | records
        if markers := self._markers_by_stamp.pop(tick.entities_stamp, None):
            self._cache.receive_entities(markers)
        for topic in records.keys() & self.names_by_topic.keys():
            self._cache.receive_odometry(
                self.names_by_topic[topic], records[topic].raw, records[topic].seconds
            )
        if not self._cache.is_complete(tick):
            self._result.gap_count += not any(record.is_context for record in records.values())
            return
        first = self._first_tick = self._first_tick or tick
        lacks_history = first.step > 0 and tick.start == first.start
        for topic, robot in self.nodes_by_topic.items():
            robot.inputs.set_tick(tick)
            robot.inputs.update_at_tick()
            is_warm_up = lacks_history and tick.step - first.step < _count_warm_up_ticks(robot)
            self._run_policy(robot, records.get(topic), is_warm_up)


def _count_warm_up_ticks(robot: OfflinePolicyNode) -> int:
    """Return for how many ticks a command depends on earlier state of the link or the filter."""
    config = robot.pipeline.config
    history_ticks = HISTORY_LENGTH if config.link.loss or config.safety else 0
    return history_ticks + math.ceil(config.link.delay / config.period)
