"""Datasets, image loading and converters."""
