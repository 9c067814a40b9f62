"""The live page in headless Chromium, on a simulated fleet and on one with no simulator."""

import json
import re
import select
import shutil
import signal
import socket

import pytest
from nav_msgs.msg import Odometry
from playwright.sync_api import expect, sync_playwright
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from marl_core.fleet.protocol import ROSTER_TOPIC, Member
from ros_harness import DEADLINE

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--no-first-run", "--enable-unsafe-swiftshader"),
]
DESKTOP, PHONE = {"width": 640, "height": 480}, {"width": 390, "height": 720}
HOSTILE = "<img id=planted src=x onerror=window.ran=1>{window.ran=1}**b**"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture
def browse():
    """Opens the page that a child announces. It may ask for nothing elsewhere, nor try to."""
    expect.set_options(timeout=DEADLINE * 1000)
    violations = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)

        def open_page(child, query="", viewport=DESKTOP):
            child.wait_for_output("Watch at")
            url = re.search(r"http://\S+", child.output)[0]
            page = browser.new_page(viewport=viewport)
            page.set_default_timeout(DEADLINE * 1000)
            if not query:
                page.on("request", lambda r: url in r.url or violations.append(r.url))
                page.on(
                    "console", lambda m: "Content Security" in m.text and violations.append(m.text)
                )
                page.on("pageerror", violations.append)
            page.goto(url + query)
            return page

        yield open_page
        browser.close()
    assert not violations


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).dispatch_event("click")


def expect_text(page, text):
    expect(page.get_by_text(text).first).to_be_visible()


def upload_policy(page, name, content):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    expect(page.get_by_role("button", name="Swap")).to_be_enabled()
    page.locator("input[type=file]").set_input_files(file)


def assert_nothing_ran(page):
    assert not page.locator("#planted").count()
    assert page.evaluate("window.ran") is None


def select_robot(page, name):
    page.locator("input[value^=uav], input[value^=rover]").first.click()
    page.get_by_role("option", name=name).click()
    expect(page.locator(f"input[value={name}]").first).to_be_attached()


def get_button_offsets(page):
    """Return each button's distance from the heading, which scrolling does not change."""
    return page.evaluate("""() => {
        const top = element => element.getBoundingClientRect().top;
        const buttons = [...document.querySelectorAll("button.mantine-Button-root")];
        const origin = top(document.querySelector(".marl.heading"));
        const selected = buttons.filter(b => /^(Reset|Inject|Swap)$/.test(b.innerText));
        return selected.map(button => top(button) - origin);
    }""")


def test_faults_and_swaps_show_the_current_state_until_the_fleet_ends(
    marl, browse, scenario_file, probe_policy
):
    run = marl("sim", scenario_file(episode_seconds=600), "--view", "--port", 0)
    page = browse(run)
    details, fleet_list, result = (
        page.locator(f".marl.{n}") for n in ("details", "fleet", "result")
    )
    expect_text(page, "spread: 2 robots")
    expect_text(page, "Landmark distance (m)")
    expect(details).to_contain_text(re.compile(r"landmark \d"))  # uav0's attention
    expect(fleet_list).to_contain_text(re.compile(r"rover0\w{6} spread\.onnx"))
    offsets = get_button_offsets(page)
    assert len(offsets) == 3

    click_button(page, "Inject")
    expect(fleet_list).to_contain_text("zero;")
    expect(details).to_contain_text("faultszero")
    expect(details.locator("p.error").first).to_be_visible()  # uav0 has halted
    assert get_button_offsets(page) == pytest.approx(offsets, abs=0.5)
    assert marl("fault", "uav0", "clear").wait() == 0
    expect(page.locator(".marl", has_text="zero;")).to_have_count(0)
    expect(details).to_contain_text("faultsnone")
    expect(result).to_be_empty()

    upload_policy(page, f"{HOSTILE}.onnx", b"no policy")
    notification = page.get_by_text("File uploaded successfully")
    expect(notification).to_be_attached()
    assert not notification.is_visible()
    expect(result).to_contain_text(f"policy {HOSTILE}.onnx:")
    upload_policy(page, f"{HOSTILE}.onnx", probe_policy(bias=(0, 0)).read_bytes())
    expect(result).to_contain_text(f"rover0, uav0: now on {HOSTILE}.onnx")
    expect(fleet_list).to_contain_text(HOSTILE)
    expect_text(page, "its policy has no attention output")
    assert_nothing_ran(page)
    click_button(page, "Roll back")
    expect(result).to_contain_text(re.compile(r"now on .*spread\.onnx"))

    run.signal(signal.SIGINT)
    assert run.wait() == 130
    assert "Traceback" not in run.output
    expect_text(page, "The fleet has ended")
    expect(fleet_list).not_to_contain_text("driving")


def test_a_pause_survives_a_reload_and_shows_the_current_state(peer, marl, browse, scenario_file):
    run = marl("sim", scenario_file(episode_seconds=600), "--view", "--port", 0)
    page = browse(run)
    ticks = peer.record(String, "/world/tick", 1)
    details, fleet_list = page.locator(".marl.details"), page.locator(".marl.fleet")

    def get_step():
        return json.loads(ticks[-1].data)["step"] if ticks else 0

    expect(details).to_contain_text(re.compile(r"landmark \d"))
    assert not peer.node.count_subscribers("/rover0/attention")
    click_button(page, "Pause")
    expect_text(page, "s, paused")
    peer.listen(1.0)
    paused_step = get_step()
    url = page.url
    page.goto("about:blank")
    peer.listen(3.0)  # longer than one hold lasts
    page.goto(url)
    expect_text(page, "s, paused")

    uav_details = details.text_content()
    select_robot(page, "rover0")
    expect(details).not_to_have_text(uav_details)
    expect(details).to_contain_text(re.compile(r"attends to.*landmark \d"))
    click_button(page, "Inject")
    expect(fleet_list).to_contain_text(re.compile(r"^rover0.*zero; paused"))
    click_button(page, "Clear")
    expect(fleet_list).not_to_contain_text("zero")
    peer.listen(0.5)
    assert get_step() == paused_step
    assert "silent" not in details.inner_text()

    click_button(page, "Reset")
    expect_text(page, "episode 0, 0.0 s, paused")
    peer.until(lambda: get_step() == 0)
    click_button(page, "Resume")
    peer.until(lambda: get_step() > 0)
    page.close()
    peer.until(lambda: not peer.node.count_subscribers("/rover0/attention"))


def test_a_real_fleet_is_drawn_from_its_odometry_and_its_names_stay_text(
    peer, marl, browse, start_node, probe_policy, tmp_path
):
    robots = {"rover0": {"body": "rover", "role": HOSTILE, "origin": [1.0, 0.0, 0.0]}}
    goals = [{"role": f"goal {HOSTILE}", "x": 0.0, "y": 1.0}]
    fleet = tmp_path / "fleet.yaml"
    fleet.write_text(json.dumps({"format": 1, "arena": 3, "robots": robots, "goals": goals}))
    viewer = marl("view", "--port", 0, "--fleet", fleet)
    page = browse(viewer, viewport=PHONE)
    expect_text(page, "Waiting for a fleet")
    policy = probe_policy(f"{HOSTILE}.onnx", acts_for=[HOSTILE], roles=[HOSTILE])
    start_node(
        "marl_policy_node",
        "/rover0",
        policy=policy,
        body="rover",
        role=HOSTILE,
        origin=[1.0, 0.0, 0.0],
    )
    odometry = Odometry()
    odometry.pose.pose.position.x = 0.5
    timer = peer.repeat(Odometry, "/rover0/odom", lambda: odometry)
    markers = peer.record(MarkerArray, "/fleet/markers", 1)

    def names():
        return [m for message in markers[-1:] for m in message.markers if m.ns == "names"]

    peer.until(lambda: names() and page.get_by_text(f"{HOSTILE}.onnx").count())
    assert names()[0].pose.position.x == 1.5
    expect_text(page, f"goal {HOSTILE}")
    assert_nothing_ran(page)
    assert not page.get_by_role("button", name="Pause").count()
    timer.cancel()
    expect_text(page, "no odometry")

    # Robots that have a node but no odometry make the list long enough to scroll.
    qos = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    roster = peer.node.create_publisher(String, ROSTER_TOPIC, qos)

    def add_robot(index):
        member = Member(
            name=f"extra{index}", role="a", index=index, body="rover", radius=1, speed=1
        )
        roster.publish(String(data=member.model_dump_json()))

    for index in range(20):
        add_robot(index)
    fleet_list = page.locator("div:has(> .marl.fleet)")
    expect(fleet_list).to_contain_text("extra19")
    fleet_list.evaluate("element => element.scrollTop = 60")
    add_robot(20)
    expect(fleet_list).to_contain_text("extra20")
    assert fleet_list.evaluate("element => element.scrollTop") == 60

    canvas_box = page.locator("canvas").first.bounding_box()
    panel_box = page.locator(".mantine-Paper-root", has=page.locator(".marl")).first.bounding_box()
    assert canvas_box["width"] == PHONE["width"] and canvas_box["height"] >= PHONE["height"] / 2
    assert canvas_box["y"] + canvas_box["height"] <= panel_box["y"]

    # A link must not make the page talk to another server.
    with socket.create_server(("127.0.0.1", 0)) as other:
        other_page = browse(viewer, f"/?websocket=ws://127.0.0.1:{other.getsockname()[1]}")
        expect_text(other_page, "Inactive")
        peer.listen(3.0)
        assert not select.select([other], [], [], 0)[0]
        other_page.close()
    viewer.signal(signal.SIGINT)
    assert viewer.wait() == 130
    assert "the fleet goes on" in viewer.output
    expect(page.locator(".marl.fleet table")).to_be_hidden()
    heading = page.locator(".marl.heading")
    assert "unknown" in heading.evaluate("element => getComputedStyle(element, ':before').content")
    expect(heading).not_to_contain_text("ended")
