"""Draw first audio against load, from the `loads` of a result.

python benchmarks/plot.py benchmarks/results/h100.json docs/first-audio.svg
"""

import json
import math
import sys
from pathlib import Path

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 640, 340, 70, 580, 30, 270
TICKS_MS = (20, 50, 100, 300, 1000, 3000)
SERIES = {"median": ("first_audio_p50_ms", "#1f6fb2"), "p90": ("first_audio_p90_ms", "#c8500f")}


def text(x: float, y: float, words: object, anchor: str = "middle", colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def draw(loads: list[dict]) -> str:
    def x(load: dict) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(load["callers"], loads[-1]["callers"])

    def y(ms: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * math.log(ms / TICKS_MS[0], 5000 / TICKS_MS[0])

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT - 55, TOP - 10, "First audio (ms)", "start"),
        text((LEFT + RIGHT) / 2, HEIGHT - 10, "Closed-loop callers, and the speed that they get"),
    ]
    for ms in TICKS_MS:
        parts += [f'<path d="M{LEFT} {y(ms):.0f}H{RIGHT}" stroke="#ddd"/>']
        parts += [text(LEFT - 10, y(ms) + 4, ms, "end")]
    for load in loads:
        parts += [text(x(load), BOTTOM + 20, load["callers"])]
        parts += [text(x(load), BOTTOM + 38, f"{load['x']:.0f}×", colour="#777")]
    for i, (name, (key, colour)) in enumerate(SERIES.items()):
        points = [(round(x(load)), round(y(load[key]))) for load in loads]
        line = " ".join(f"{a},{b}" for a, b in points)
        parts += [f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>']
        parts += [f'<circle cx="{a}" cy="{b}" r="3" fill="{colour}"/>' for a, b in points]
        parts += [text(RIGHT + 8, points[-1][1] + 12 - 14 * i, name, "start", colour)]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    result, picture = map(Path, sys.argv[1:])
    picture.write_text(draw(json.loads(result.read_bytes())["loads"]), encoding="utf-8")
