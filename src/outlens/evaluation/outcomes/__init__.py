"""Whether the score finds the cases on which a downstream model fails. Reading the table never imports torch."""
