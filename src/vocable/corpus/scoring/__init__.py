"""Scoring a corpus of speech against its texts and its prompts."""
