"""Draws each sender's rate and the queue's depth in `uroce-incast`, with DCQCN and without."""
import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plot import COLOURS, text
from suite.lab import TOOLS, Process

LEFT, WIDTH, HEIGHT, GAP, TOP = 56, 300, 120, 36, 46  # Pixels.
MILLISECONDS = 12
SAMPLES = 60


@dataclass
class Panel:
    x: int
    y: int
    most: int

    def y_of(self, value: float) -> int:
        return round(self.y + HEIGHT * (1 - value / self.most))

    def frame(self, label: str, step: int) -> list[str]:
        parts = [text(self.x, self.y - 6, "start", label)]
        for value in range(0, self.most + 1, step):
            y = self.y_of(value)
            parts += [f'<path d="M{self.x} {y}h{WIDTH}" stroke="#ccc"/>',
                      text(self.x - 6, y + 4, "end", str(value))]
        return parts

    def line(self, values: Sequence[float], colour: str, width: float) -> str:
        points = " ".join(f"{self.x + WIDTH * (index + 1) // len(values)},{self.y_of(value)}"
                          for index, value in enumerate(values))
        return f'<path d="M{points}" fill="none" stroke="{colour}" stroke-width="{width:g}"/>'


def simulate(congestion: str) -> Any:
    with Process([TOOLS / "uroce-incast", "--congestion", congestion,
                  "--duration", f"{MILLISECONDS}ms",
                  "--interval", f"{1000 * MILLISECONDS // SAMPLES}us"]) as process:
        return json.loads(process.finish(60))["samples"]


def column(x: int, title: str, samples: Any, colour: str) -> list[str]:
    rates, depths = Panel(x, TOP, 8), Panel(x, TOP + HEIGHT + GAP, 256)
    late_pauses = sum(sample["pauses"] for sample in samples[SAMPLES // 2:])
    return [text(x + WIDTH / 2, 16, "middle",
                 f"{title}: {late_pauses:,} pauses after {MILLISECONDS // 2} ms"),
            *rates.frame("Each of 16 senders, Gb/s", 2),
            *(rates.line(sender, colour, 0.5)
              for sender in zip(*(sample["gbps"] for sample in samples))),
            *depths.frame("The queue, KiB", 64),
            depths.line([sample["depth"] / 1024 for sample in samples], colour, 1.5),
            *(text(x + WIDTH * time / MILLISECONDS, depths.y_of(0) + 16, "middle", f"{time} ms")
              for time in range(0, MILLISECONDS + 1, 3))]


def draw() -> str:
    width, height = 2 * (LEFT + WIDTH) + 24, TOP + 2 * HEIGHT + GAP + 24
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        *column(LEFT, "DCQCN", simulate("dcqcn"), COLOURS[True]),
        *column(2 * LEFT + WIDTH, 'congestion = "none"', simulate("none"), COLOURS[False]),
        "</svg>\n"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("svg", type=Path)
    parser.parse_args().svg.write_text(draw())
