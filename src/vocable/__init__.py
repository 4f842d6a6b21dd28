"""Fast voice cloning and speech synthesis with CosyVoice2."""
