"""Frame length, overlap and state count, estimated from calls."""
