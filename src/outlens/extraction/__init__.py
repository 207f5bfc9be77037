"""Scans and slides to a data set of PNGs, split by patient and laid out as `reproduce` takes it."""
