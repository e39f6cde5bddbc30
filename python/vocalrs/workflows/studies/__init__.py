"""From a table of calls to a study's answers: which animals, when, where, and in what order."""
