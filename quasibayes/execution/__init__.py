"""The one path to an objective: the evaluator, its workers and its checkpoint."""
