"""Plots, pictures and the page, drawn from files that a run wrote."""
