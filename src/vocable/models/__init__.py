"""The networks of CosyVoice2 and the loading of their weights."""
