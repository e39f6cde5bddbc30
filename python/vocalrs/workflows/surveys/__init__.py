"""Finding the calls in many recordings, with any finder."""
