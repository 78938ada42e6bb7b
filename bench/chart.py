"""Panels of horizontal bars, side by side, as SVG."""

from html import escape

PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT, TOP = 380, 110, 220, 24, 64
STYLE = (
    "text { font: 13px sans-serif; fill: #24292f } .title { font-weight: bold } .label { text-anchor: end }"
)


def _text(x: float, y: float, text: str, kind: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{kind}">{escape(text)}</text>'


def _panel(left: int, title: str, bars: dict[str, float], scale: float, highlighted: set[str]) -> list[str]:
    start = left + LABEL_WIDTH
    parts = [_text(start, TOP - 12, title, "title")]
    for row, (name, value) in enumerate(bars.items()):
        y, width = TOP + row * ROW_HEIGHT, value * scale
        colour = "#0969da" if name in highlighted else "#afb8c1"
        parts += [
            _text(start - 8, y + 13, name, "label"),
            f'<rect x="{start}" y="{y}" width="{width:.1f}" height="{ROW_HEIGHT - 6}" fill="{colour}"/>',
            _text(start + width + 6, y + 13, f"{value:.2f}"),
        ]
    return parts


def bar_chart(caption: str, panels: dict[str, dict[str, float]], highlighted: set[str]) -> str:
    """All panels share one scale, which starts at zero."""
    scale = BAR_WIDTH / max(value for bars in panels.values() for value in bars.values())
    width, height = PANEL_WIDTH * len(panels), TOP + ROW_HEIGHT * max(map(len, panels.values())) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img">',
        f"<title>{escape(caption)}</title><style>{STYLE}</style>",
        '<rect width="100%" height="100%" fill="white"/>',
        _text(12, 22, caption),
    ]
    for column, (title, bars) in enumerate(panels.items()):
        parts += _panel(column * PANEL_WIDTH, title, bars, scale, highlighted)
    return "\n".join([*parts, "</svg>\n"])
