"""Cases to items and back: windows, slices, tiles, and maps onto the source's grid. Never imports torch."""
