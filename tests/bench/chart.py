"""The README's chart."""

from html import escape

WIDTH, LABELS, BARS, ROW, TOP = 760, 200, 480, 26, 44


def draw(ratios: dict[str, float]) -> str:
    height = TOP + ROW * len(ratios) + 10
    scale = BARS / max(ratios.values())
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" '
             'font-size="13" fill="#222">', '<rect width="100%" height="100%" fill="#fff"/>',
             '<text x="12" y="24" font-size="15" font-weight="bold">An agent\'s daily jobs: '
             'times the native time, shorter is better</text>']
    for row, name in enumerate(sorted(ratios, key=lambda name: ratios[name])):
        y, length = TOP + ROW * row, ratios[name] * scale
        colour = "#1f6feb" if name.startswith("ironctl") else "#9aa4ae"
        parts += [f'<text x="{LABELS - 8}" y="{y + 14}" text-anchor="end">{escape(name)}</text>',
                  f'<rect x="{LABELS}" y="{y}" width="{length:.1f}" height="{ROW - 7}" fill="{colour}"/>',
                  f'<text x="{LABELS + length + 6:.1f}" y="{y + 14}">{ratios[name]:.1f}</text>']
    return "\n".join([*parts, "</svg>\n"])
