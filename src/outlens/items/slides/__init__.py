"""A slide as tiles, and their maps as one heat map. Shapely is imported only for annotations and maps."""
