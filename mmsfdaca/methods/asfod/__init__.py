"""ASFOD (Chu et al., 2023): aligning the target's source-like images with the rest."""
