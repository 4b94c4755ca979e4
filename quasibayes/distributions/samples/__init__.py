"""Observations together with their likelihoods."""
