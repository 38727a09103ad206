"""Choosing the framework that a config or a file belongs to."""

from mmsfdaca.checkpoint import read_checkpoint
from mmsfdaca.detectors.base import Detector
from mmsfdaca.detectors.mmdet.configs import stored_config
from mmsfdaca.detectors.mmdet.detector import MMDetDetector, build_network
from mmsfdaca.detectors.mmdet.saved import SavedMMDet
from mmsfdaca.detectors.saved import SavedDetector
from mmsfdaca.files import PathLike


def build_detector(config: dict, pad_value: int | None = None) -> Detector:
    """From the config of a registered `Detector`, or of any MMDetection model."""
    built = build_network(config)
    return built if isinstance(built, Detector) else MMDetDetector(built, pad_value)


def load_detector(config: dict, checkpoint: PathLike, which: str | None = None) -> SavedDetector:
    """From any config and checkpoint. `which` picks the 'student' or the 'teacher' of a pair."""
    return SavedMMDet.of(config, read_checkpoint(checkpoint), checkpoint, which)


def load_trained(checkpoint: PathLike, which: str | None = None) -> SavedDetector:
    """From a training checkpoint alone, by the config inside it."""
    stored = read_checkpoint(checkpoint)
    return SavedMMDet.of(stored_config(stored, checkpoint), stored, checkpoint, which)
