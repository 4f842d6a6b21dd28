"""Measuring a server from outside, without loading a model."""
