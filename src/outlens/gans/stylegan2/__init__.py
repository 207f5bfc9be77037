"""StyleGAN2 (Karras et al. 2020) with adaptive discriminator augmentation, and an encoder into its W."""
