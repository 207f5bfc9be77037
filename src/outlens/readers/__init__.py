"""Files to cases. The only place that knows DICOM, NIfTI, NRRD and slides. Never imports torch."""
