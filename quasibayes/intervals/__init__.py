"""Inference for parameters that the data may not identify."""
