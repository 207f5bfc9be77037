"""The whole pipeline on generated images, for someone with no data to hand."""
