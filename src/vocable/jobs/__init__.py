"""Sharing rows among torchrun workers, with output that survives any interruption."""
