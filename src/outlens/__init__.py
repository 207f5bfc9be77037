"""An input guard for medical-imaging AI."""
