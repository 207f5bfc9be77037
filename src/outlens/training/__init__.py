"""The one training loop: budget, checkpoints, resume, augmentation, snapshot choice, many processes."""
