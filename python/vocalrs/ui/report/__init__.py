"""One HTML file that shows a survey's results, or the settings for a set of calls."""
