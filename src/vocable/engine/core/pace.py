"""How fast a device renders and decodes, learnt from the work itself."""

_THROUGHPUT_BOUND_S = 0.03  # a shorter render is bound by latency, so it may only raise the rate
_SMALL_FRAMES = 1024
# Beside a render: enough for a first span and a prefill, and twelve times real time.
_FEWEST_STEPS, _STEPS_PER_S = 36, 300


class Pace:
    """A running estimate of the renderer's throughput and latency."""

    def __init__(self) -> None:
        self.frames_per_s = 0.0  # 0 until known
        self.latency_s = 0.0  # of the quickest small render; 0 until known

    def record(self, num_frames: int, duration_s: float) -> None:
        if num_frames <= _SMALL_FRAMES:
            self.latency_s = min(self.latency_s or duration_s, duration_s)
        rate = num_frames / max(duration_s, 1e-6)
        if rate > self.frames_per_s:
            self.frames_per_s = rate
        elif duration_s > max(_THROUGHPUT_BOUND_S, 1.5 * self.latency_s):
            self.frames_per_s += 0.1 * (rate - self.frames_per_s)


class DecodingPace:
    """When to decode beside a render of streams.

    A step slows the render about as much whether it has few rows or many, and its tokens are of no
    use before the next render. So steps wait for the last moment that still leaves time for a
    newcomer's first span. Short renders, as under a light load, leave no time to wait.
    """

    def __init__(self) -> None:
        self.resumes_at = 0.0
        self.step_s = 0.0  # 0 until known, and for a decoder that queues nothing on the device
        self._began_at: float | None = None

    def record(self, num_steps: int, is_busy: bool, now: float) -> None:
        """Call this when steps are queued, with none, and when they come back."""
        if num_steps and self._began_at is not None:
            step_s = (now - self._began_at) / num_steps
            self.step_s += 0.2 * (step_s - self.step_s) if self.step_s else step_s
        if num_steps or self._began_at is None or not is_busy:
            self._began_at = now if is_busy else None

    def pause(self, render_s: float, now: float) -> None:
        """Call this when a render begins."""
        lead_s = self.step_s * max(_FEWEST_STEPS, _STEPS_PER_S * render_s)
        self.resumes_at = now + render_s - lead_s if lead_s else 0.0
