"""Normal cases to a calibrated model."""
