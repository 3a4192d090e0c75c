"""A scene -> one grid of patch tokens, through windows that overlap.

A *patch* is the square of the scene that one token stands for. Places on the grid are counted in patches.
"""

from collections.abc import Callable
from itertools import product
from math import ceil

import numpy as np
import torch
import torch.nn.functional as F
from rasterio.windows import Window

from fslkit.apply.maps.scene import Scene
from fslkit.models.backbones import Backbone

OVERLAP = 0.25  # the least share of a window's side that its neighbour sees too
Corner = tuple[int, int]  # a window's top and left
Values = Callable[[Corner], np.ndarray]  # a window -> a vector for each of its patches, [side, side, C]


class Windows:
    """`detail` enlarges the scene for the backbone: at 2, a patch is half as wide, and there are 4 for 1."""

    def __init__(self, scene: Scene, backbone: Backbone, detail: float) -> None:
        self.scene, self.backbone = scene, backbone
        self.channels, _, self.side = backbone.shapes[0]  # a window is `side` patches wide...
        self.patch = max(1, round(backbone.size / self.side / detail))  # ...and a patch this many pixels
        self.shape = (ceil(scene.height / self.patch), ceil(scene.width / self.patch))
        self.tops, self.lefts = (starts(length, self.side) for length in self.shape)

    def __len__(self) -> int:
        return len(self.tops) * len(self.lefts)

    def tokens(self, corner: Corner) -> np.ndarray:
        """The unit-length tokens of one window, [side, side, C]. Past the scene's edge, it is mirrored."""
        (top, left), width = np.multiply(corner, self.patch), self.side * self.patch
        window = Window(left, top, width, width).crop(self.scene.height, self.scene.width)
        picture, valid = self.scene.picture(window)
        if not valid.any():
            return np.zeros((self.side, self.side, self.channels), np.float16)
        picture = np.pad(
            picture, [(0, 0), (0, width - window.height), (0, width - window.width)], "symmetric"
        )
        size, mode = self.backbone.size, self.backbone.interpolation
        batch = F.interpolate(torch.from_numpy(picture)[None], size, mode=mode, antialias=True)
        batch = batch.clamp(0, 1)  # bicubic overshoots at an edge
        (feature_map,) = self.backbone(batch.to(self.backbone.mean.device))
        return F.normalize(feature_map[0], dim=0).permute(1, 2, 0).half().cpu().numpy()

    def blend(self, values: Values, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """[N, C] for N patches: the mean over the windows that see each.

        A window counts for less toward its edges, so one fades into the next and leaves no seam.
        """
        total, weight = np.zeros((len(rows), 0), np.float32), np.zeros((len(rows), 1), np.float32)
        fade = np.minimum(np.arange(self.side), np.arange(self.side)[::-1]).astype(np.float32) + 0.5
        for top, left in product(self._over(self.tops, rows), self._over(self.lefts, columns)):
            down, across = rows - top, columns - left
            (seen,) = np.nonzero((down >= 0) & (down < self.side) & (across >= 0) & (across < self.side))
            if len(seen):
                vectors = values((top, left))[down[seen], across[seen]]
                share = (fade[down[seen]] * fade[across[seen]])[:, None]
                if not total.size:
                    total = np.zeros((len(rows), vectors.shape[1]), np.float32)
                total[seen] += share * vectors
                weight[seen] += share
        return total / weight

    def at_pixels(self, values: Values, block: Window) -> torch.Tensor:
        """[C, H, W] for a block of pixels, interpolated between the centres of the patches."""
        (top, bottom), (left, right) = block.toranges()
        rows, columns = self._around(top, bottom, self.shape[0]), self._around(left, right, self.shape[1])
        grid = self.blend(values, rows.repeat(len(columns)), np.tile(columns, len(rows)))
        coarse = torch.from_numpy(grid).T.reshape(1, -1, len(rows), len(columns)).contiguous()
        fine = F.interpolate(coarse, scale_factor=self.patch, mode="bilinear")[0]
        down, across = top - rows[0] * self.patch, left - columns[0] * self.patch
        return fine[:, down : down + block.height, across : across + block.width]

    def at_points(self, values: Values, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The same for N pixels: [N, C]. Each is a mix of the four patches around it."""
        last = np.array(self.shape)[:, None] - 1
        place = ((np.stack([rows, columns]) + 0.5) / self.patch - 0.5).clip(0, last)  # [2, N]
        around = place.astype(int) + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[:, :, None]  # [4, 2, N]
        shares = (1 - np.abs(around - place)).prod(1, dtype=np.float32)
        vectors = self.blend(values, *np.concatenate(np.minimum(around, last), 1))
        return np.einsum("kn,knc->nc", shares, vectors.reshape(4, len(rows), -1))

    def _over(self, origins: list[int], places: np.ndarray) -> list[int]:
        """Those of the windows' tops or lefts from which they may reach `places`."""
        first, last = places.min(), places.max()
        return [origin for origin in origins if first - self.side < origin <= last]

    def _around(self, start: int, stop: int, length: int) -> np.ndarray:
        """The patches under a stretch of pixels, and one more at each end."""
        return np.arange(max(0, start // self.patch - 1), min(length, ceil(stop / self.patch) + 1))


def starts(length: int, side: int) -> list[int]:
    """Where windows of `side` begin, evenly spaced, so that they cover `length` and overlap."""
    last, stride = max(0, length - side), max(1, side - ceil(OVERLAP * side))
    return np.linspace(0, last, ceil(last / stride) + 1).round().astype(int).tolist()
