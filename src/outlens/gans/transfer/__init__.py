"""Starting from other weights: an outlens model's, or those of an official StyleGAN2 `.pkl`."""
