"""Scoring, in NumPy: a trial is matched, the matches are ranked, and measures read the ranking.

Only `metrics`, which holds the registered classes, needs torch; it is not imported from here.
"""
