"""Saved voices. Only `spk2info` needs torch."""
