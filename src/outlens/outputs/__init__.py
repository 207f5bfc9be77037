"""Results to tables, maps, reports and DICOM objects."""
