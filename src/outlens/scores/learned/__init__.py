"""Scores that are fitted on the normal images."""
