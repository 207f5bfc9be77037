"""AUROC tables, figures, downstream outcomes and the papers' experiments."""
