"""From a clip to what the other networks know of a voice: speech tokens, mel and speaker vector."""
