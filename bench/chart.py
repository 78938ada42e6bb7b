"""Times as groups of horizontal bars, in panels side by side, as SVG."""

from html import escape

from harness import cell_text

LABEL_WIDTH, PANEL_WIDTH, BAR_WIDTH, BAR_HEIGHT, GAP, TOP = 210, 310, 240, 12, 12, 84
OUR_COLOUR, RIVAL_COLOURS = "#0969da", ["#6e7781", "#c2c9d1"]
STYLE = (
    "text { font: 13px sans-serif; fill: #24292f } .title { font-weight: bold } "
    ".label { text-anchor: end } .value { font-size: 11px }"
)
Panel = dict[str, dict[str, float]]  # by case, then by contender


def _text(x: float, y: float, text: str, kind: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{kind}">{escape(text)}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR_HEIGHT - 1}" fill="{colour}"/>'


def _group(left: int, top: int, bars: dict[str, float], colours: dict[str, str]) -> list[str]:
    parts = []
    for row, (name, value) in enumerate(bars.items()):
        y, width = top + row * BAR_HEIGHT, BAR_WIDTH * value / max(bars.values())
        parts += [
            _bar(left, y, width, colours[name]),
            _text(left + width + 5, y + 10, cell_text(value), "value"),
        ]
    return parts


def bar_chart(caption: str, panels: dict[str, Panel]) -> str:
    """Each group has a scale of its own, which starts at zero."""
    cases = next(iter(panels.values()))
    contenders, greys = list(next(iter(cases.values()))), iter(RIVAL_COLOURS)
    colours = {name: OUR_COLOUR if name.startswith("fusel") else next(greys) for name in contenders}
    pitch = len(contenders) * BAR_HEIGHT + GAP
    width, height = LABEL_WIDTH + PANEL_WIDTH * len(panels), TOP + pitch * len(cases)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img">',
        f"<title>{escape(caption)}</title><style>{STYLE}</style>",
        '<rect width="100%" height="100%" fill="white"/>',
        _text(LABEL_WIDTH, 20, caption),
    ]
    for place, name in enumerate(contenders):
        left = LABEL_WIDTH + 140 * place
        parts += [_bar(left, 33, BAR_HEIGHT, colours[name]), _text(left + 18, 43, name)]
    for row, case in enumerate(cases):
        parts.append(_text(LABEL_WIDTH - 10, TOP + (row + 0.5) * pitch - 2, case, "label"))
    for column, (title, panel) in enumerate(panels.items()):
        left = LABEL_WIDTH + column * PANEL_WIDTH
        parts.append(_text(left, TOP - 10, title, "title"))
        for row, bars in enumerate(panel.values()):
            parts += _group(left, TOP + row * pitch, bars, colours)
    return "\n".join([*parts, "</svg>\n"])
