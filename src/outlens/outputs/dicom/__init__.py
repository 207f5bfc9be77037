"""Results as DICOM objects: a structured report of the verdict, and a segmentation of the flagged regions."""
