"""Boxes, limits, checks, progress and the archive: what every other layer may use."""
