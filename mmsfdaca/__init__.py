"""Source-free domain adaptation for MMDetection detectors."""

__version__ = '0.1.0'
