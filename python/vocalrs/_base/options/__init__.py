"""Each option is declared once, for its check, default, flag, settings key and documentation."""
