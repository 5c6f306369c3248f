"""The README's chart."""

from html import escape
from typing import NamedTuple

WIDTH, LABELS, BARS, ROW, TOP = 760, 240, 380, 26, 44


class Bar(NamedTuple):
    name: str
    ms: float
    p99: float


def draw(bars: list[Bar]) -> str:
    height = TOP + ROW * len(bars) + 10
    scale = BARS / max(bar.ms for bar in bars)
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" '
             'font-size="13" fill="#222">', '<rect width="100%" height="100%" fill="#fff"/>',
             '<text x="12" y="24" font-size="15" font-weight="bold">A short command in a sandbox: '
             'median time, shorter is better</text>']
    for row, bar in enumerate(sorted(bars, key=lambda bar: bar.ms)):
        y, length = TOP + ROW * row, max(bar.ms * scale, 1)
        colour = "#1f6feb" if bar.name.startswith("ironctl") else "#9aa4ae"
        parts += [f'<text x="{LABELS - 8}" y="{y + 14}" text-anchor="end">{escape(bar.name)}</text>',
                  f'<rect x="{LABELS}" y="{y}" width="{length:.1f}" height="{ROW - 7}" fill="{colour}"/>',
                  f'<text x="{LABELS + length + 6:.1f}" y="{y + 14}">{bar.ms:.{int(bar.ms < 10)}f} ms '
                  f'<tspan fill="#666">(p99 {bar.p99:.0f})</tspan></text>']
    return "\n".join([*parts, "</svg>\n"])
