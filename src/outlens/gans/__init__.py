"""The networks and their losses, a folder a family."""
