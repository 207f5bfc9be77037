"""A scan as axial slices, and their maps as one volume."""
