"""The default detectors' GAN: an adversarial autoencoder that restores an image from a narrow, spatial latent."""
