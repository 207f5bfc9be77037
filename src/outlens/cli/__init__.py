"""Argument parsing and progress only."""
