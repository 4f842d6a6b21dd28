"""Cleaning, splitting and tokenising text."""
