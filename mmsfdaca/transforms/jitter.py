"""A random scale and mirror."""

import numpy as np
from mmdet.registry import TRANSFORMS

from mmsfdaca.transforms import geometry
from mmsfdaca.transforms.base import SceneTransform, chance
from mmsfdaca.transforms.scene import Scene

SIZES = 7  # a few sizes and not a continuum, since convolutions are tuned once for each


@TRANSFORMS.register_module()
class FlipAndRescale(SceneTransform):
    """Mirror every other image, and rescale it by a factor within `scales`."""

    def __init__(self, scales: tuple[float, float] = (0.7, 1.3), prob: float = 1.0) -> None:
        super().__init__(prob)
        self.factors = np.geomspace(*scales, SIZES)

    def apply(self, scene: Scene) -> Scene:
        scene = geometry.rescale(scene, np.random.choice(self.factors).item())
        return geometry.flip(scene) if chance(0.5) else scene
