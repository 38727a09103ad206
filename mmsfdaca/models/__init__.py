"""The teacher-student model, and the seams that a method is written against."""

from mmsfdaca.detectors import Pass, View
from mmsfdaca.models.parts import Labeler, Term
from mmsfdaca.models.run import TargetImages
from mmsfdaca.models.source_free import SourceFreeDetector
from mmsfdaca.models.step import Step

__all__ = ['Labeler', 'Pass', 'SourceFreeDetector', 'Step', 'TargetImages', 'Term', 'View']
