"""Finding and labelling the syllables of song, with an HMM decoder."""
