"""f-AnoGAN (Schlegl et al. 2019): a residual WGAN-GP, and an encoder that is trained afterwards."""
