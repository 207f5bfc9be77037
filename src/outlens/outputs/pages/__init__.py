"""What the report and the model card share: styles, inline pictures, charts, and the calibration's promise."""
