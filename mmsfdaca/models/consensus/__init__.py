"""Pseudo-labels on which several looks at an image agree: the labeler of the recipe `auto`."""
