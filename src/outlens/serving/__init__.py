"""The guard behind HTTP and DICOM."""
