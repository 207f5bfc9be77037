"""Each paper's whole experiment, with its published figures beside ours."""
