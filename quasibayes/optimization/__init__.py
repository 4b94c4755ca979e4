"""Minimising a criterion that may be a step function, on any scale."""
