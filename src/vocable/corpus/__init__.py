"""Synthesising, analysing and scoring whole corpora."""
