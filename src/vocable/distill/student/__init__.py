"""Training a small recogniser against transcripts and codes, and using it."""
