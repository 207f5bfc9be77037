"""Organ masks in NIfTI, NRRD, DICOM SEG and RTSTRUCT: matched to a scan, and resampled onto it by geometry."""
