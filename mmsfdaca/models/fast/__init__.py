"""Ways to do the same work in less time, chosen by what the hardware has."""
