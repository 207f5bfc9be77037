"""The one scoring path: cases to results."""
