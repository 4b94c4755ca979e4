"""Weighting steps, the pilot, the default prior and the minimum."""
