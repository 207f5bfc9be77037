"""Scores to p-values and verdicts, from held-out normals alone."""
