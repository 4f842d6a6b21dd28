"""The flow: speech tokens to a mel spectrogram, by flow matching."""
