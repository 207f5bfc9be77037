"""pg-AnoGAN (Berg, Ahlberg and Felsberg 2019): a progressively grown GAN, with an encoder trained alongside."""
