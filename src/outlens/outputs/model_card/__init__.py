"""The page in a model's folder that says what the model is, and how far to trust it."""
