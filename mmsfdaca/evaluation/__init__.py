"""Scoring, in NumPy: predictions are matched and ranked, and measures read the ranking.

Only `metrics`, which holds the registered classes, needs torch; it is not imported from here.
"""
