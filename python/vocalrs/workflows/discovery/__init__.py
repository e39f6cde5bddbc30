"""From unlabelled calls to types, and from a person's verdicts to better scores."""
