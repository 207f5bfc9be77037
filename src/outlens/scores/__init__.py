"""What differs between an image and its normal version. Higher is always more anomalous."""
