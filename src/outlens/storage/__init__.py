"""A model as a folder of safetensors and JSON."""
