"""The vocoder (HiFT): a mel spectrogram to a waveform, through a source and a filter."""
