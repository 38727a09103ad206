"""The teacher-student model, and the seams that a method is written against."""

from mmsfdaca.models.parts import Labeler, Term
from mmsfdaca.models.passes import Pass
from mmsfdaca.models.source_free import SourceFreeDetector
from mmsfdaca.models.step import Step
from mmsfdaca.models.views import TargetImages, View

__all__ = ['Labeler', 'Pass', 'SourceFreeDetector', 'Step', 'TargetImages', 'Term', 'View']
