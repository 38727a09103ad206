"""The boundary round a detector. Nothing outside this package knows which framework built one."""
# ruff: noqa: F401

from mmsfdaca.detectors.base import Ability, BoxHead, Detector, Pass, RoIs
from mmsfdaca.detectors.frameworks import (
    build_detector,
    holds_its_weights,
    load_detector,
    load_trained,
    open_detector,
)
from mmsfdaca.detectors.saved import SavedDetector
from mmsfdaca.detectors.view import View
