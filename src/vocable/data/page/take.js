// The audio of one request, as far as it has arrived.

export const RATE = 24_000;
export const PEAK_SAMPLES = 120;

export class Take {
  chunks = [];
  peaks = []; // from 0 to 1, one for every PEAK_SAMPLES
  numSamples = 0;

  add(samples) {
    this.chunks.push(samples);
    for (const sample of samples) {
      const index = Math.floor(this.numSamples++ / PEAK_SAMPLES);
      this.peaks[index] = Math.max(this.peaks[index] ?? 0, Math.abs(sample) / 32768);
    }
  }

  wav() {
    const numBytes = 2 * this.numSamples;
    const sizes = (...numbers) => Uint32Array.from(numbers);
    const shorts = (...numbers) => Uint16Array.from(numbers);
    // Integer PCM, one channel; the rate, bytes a second; bytes and bits a sample.
    const layout = [sizes(16), shorts(1, 1), sizes(RATE, 2 * RATE), shorts(2, 16)];
    const header = ["RIFF", sizes(36 + numBytes), "WAVEfmt ", ...layout, "data", sizes(numBytes)];
    return new Blob([...header, ...this.chunks], { type: "audio/wav" });
  }
}
