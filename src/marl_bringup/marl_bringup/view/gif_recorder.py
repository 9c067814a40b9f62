"""A run as an animated GIF."""

import io
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from marl_bringup.view.rasterizer import Rasterizer
from marl_bringup.view.scene_builder import DrawingBuilder
from marl_bringup.view.shapes import Shapes
from marl_core.errors import RunError
from marl_core.files import write_atomically
from marl_core.fleet.visualization_messages import Scene, get_gif_stride
from marl_core.scenario import Scenario

PALETTE_FRAMES = 8  # frames sampled to build the shared palette
PALETTE_SIZE = 127
FRAME_DURATION_RANGE = (
    0.02,
    0.1,
)  # s: the minimum that browsers honour, and the maximum for smooth motion


class GifRecorder:
    """Stores at most MAX_GIF_FRAMES scenes, evenly spaced over a run of any length."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenes: dict[int, Scene] = {}  # by the run's tick
        self._drawing_builder = DrawingBuilder(Shapes(scenario))
        self._period = 1 / scenario.control_rate_hz
        self._stride = 1

    def add(self, frame: int, scene: Scene) -> None:
        self.scenes[frame] = scene
        if (stride := get_gif_stride(frame)) != self._stride:
            self._stride = stride
            self.scenes = {n: stored for n, stored in self.scenes.items() if not n % stride}

    def save(self, path: Path) -> None:
        """Requires at least one scene. All frames share a palette, so each is stored as a delta."""
        scenes = list(self.scenes.values())
        max_height = max((robot.pose[2] + 0.35 for robot in scenes[0].robots), default=0.0)
        # A score is absent while it is undefined, but keeps its row in every frame.
        score_names = list(dict.fromkeys(name for scene in scenes for name in scene.scores))
        rasterizer = Rasterizer(max(scene.arena for scene in scenes), max_height, score_names)
        images = []
        for scene in tqdm(scenes, desc=f"drawing {path.name}", leave=False, disable=None):
            self._drawing_builder.trails.follow(scene)
            images.append(rasterizer.render(self._drawing_builder.build_drawing(scene), scene))
        palette = _build_palette(images[:: -max(len(images) // PALETTE_FRAMES, 1)])
        first, *rest = (p.quantize(palette=palette, dither=Image.Dither.NONE) for p in images)
        min_duration, max_duration = FRAME_DURATION_RANGE
        duration = round(
            1000 * min(max(self._stride * self._period, min_duration), max_duration), -1
        )
        content = io.BytesIO()
        first.save(content, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)
        try:
            write_atomically(path, content.getvalue())
        except OSError as error:
            raise RunError(f"--gif {path}: {error.strerror}") from None


def _build_palette(images: list[Image.Image]) -> Image.Image:
    width, height = images[0].size
    montage = Image.new("RGB", (width, height * len(images)))
    for index, image in enumerate(images):
        montage.paste(image, (0, height * index))
    return montage.quantize(PALETTE_SIZE, Image.Quantize.FASTOCTREE)
