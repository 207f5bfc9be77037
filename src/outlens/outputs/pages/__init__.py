"""What the report and the model card share: styles, inline pictures, charts and a model's facts."""
