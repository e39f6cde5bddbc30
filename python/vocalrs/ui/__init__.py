"""The command line, reports and browser pages."""
