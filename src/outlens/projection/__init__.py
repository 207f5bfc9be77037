"""Image to latent: by gradient, by encoder, or both."""
