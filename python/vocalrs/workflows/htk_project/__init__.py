"""A directory in which HTK trains and tests a recogniser, with no editing."""
