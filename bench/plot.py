"""Draws the ratios from `./dev bench --json FILE` as an SVG, for the rows that have a target."""
import argparse
import json
import math
from dataclasses import dataclass
from html import escape
from pathlib import Path

LABELS, PLOT, MARGIN, TOP, STEP = 300, 360, 50, 44, 18  # Pixels.
OCTAVES = 4  # Either side of 1×.
COLOURS = {True: "#2b7bba", False: "#d95f02"}


@dataclass
class Bar:
    name: str
    ratio: float
    target: float
    met: bool


def read_bars(file: Path) -> list[Bar]:
    """Where less is better the ratio is inverted, so that right is always good."""
    return [Bar(row["name"], row["ratio"], row["at_least"], row["met"]) if row["at_least"] else
            Bar(row["name"], 1 / row["ratio"], 1 / row["at_most"], row["met"])
            for row in json.loads(file.read_text())["rows"]
            if row["ratio"] and row["ratio"] > 0 and row["met"] is not None
            and (row["at_least"] or row["at_most"])]


def x_of(ratio: float) -> float:
    octave = max(-OCTAVES, min(OCTAVES, math.log2(ratio)))
    return round(LABELS + PLOT * (octave + OCTAVES) / (2 * OCTAVES), 1)


def text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(bars: list[Bar]) -> str:
    width, height = LABELS + PLOT + MARGIN, TOP + STEP * len(bars) + 6
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
             'font-family="sans-serif" font-size="11">',
             '<rect width="100%" height="100%" fill="white"/>',
             text(width / 2, 16, "middle", "uroce against each baseline: right is better, "
                  "a tick is the target, and orange misses it")]
    for octave in range(-OCTAVES, OCTAVES + 1, 2):
        x = x_of(2 ** octave)
        parts += [f'<path d="M{x} {TOP - 4}V{height - 4}" stroke="#ccc"/>',
                  text(x, TOP - 8, "middle", f"{2 ** octave}×" if octave >= 0 else
                       f"1/{2 ** -octave}")]
    for index, bar in enumerate(bars):
        y = TOP + STEP * index + STEP // 2
        parts += [text(LABELS - 8, y + 4, "end", bar.name),
                  f'<path d="M{x_of(1)} {y}H{x_of(bar.ratio)}" stroke="{COLOURS[bar.met]}" '
                  'stroke-width="10"/>',
                  f'<path d="M{x_of(bar.target)} {y - 7}v14" stroke="black" stroke-width="2"/>',
                  text(width - 6, y + 4, "end", f"{bar.ratio:.2f}×")]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("svg", type=Path)
    options = parser.parse_args()
    options.svg.write_text(draw(read_bars(options.results)))
