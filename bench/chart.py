"""The results as an SVG bar chart."""

from collections.abc import Iterator, Sequence
from html import escape

from bench.metrics import OURS, Result, figure

_COLUMNS = 2
_PANEL_WIDTH, _LABEL_WIDTH, _BAR_WIDTH = 440, 135, 230
_HEAD, _ROW, _MARGIN = 44, 22, 18


def chart(results: Sequence[Result]) -> str:
    """A panel for each metric, with a bar for each median and a line from the least to the most."""
    panels, top = [], _MARGIN
    for first in range(0, len(results), _COLUMNS):
        row = results[first : first + _COLUMNS]
        for column, result in enumerate(row):
            shapes = "\n".join(_panel(result))
            panels.append(
                f'<g transform="translate({_MARGIN + column * _PANEL_WIDTH} {top})">\n{shapes}\n</g>'
            )
        top += _HEAD + _ROW * max(len(result.samples) for result in row) + _MARGIN
    width = _COLUMNS * _PANEL_WIDTH + _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}" '
            f'viewBox="0 0 {width} {top}" font-family="sans-serif" font-size="12" fill="#1f2328">',
            "<title>Benchmark results</title>",
            f'<rect width="{width}" height="{top}" fill="#fff"/>',
            *panels,
            "</svg>\n",
        ]
    )


def _panel(result: Result) -> Iterator[str]:
    metric = result.metric
    better = "more" if metric.more_is_better else "less"
    yield f'<text y="14" font-size="13" font-weight="bold">{escape(metric.title)}</text>'
    yield f'<text y="31" fill="#59636e">{escape(metric.unit)}; {better} is better</text>'
    scale = _BAR_WIDTH / (max(max(result.values(subject)) for subject in result.samples) or 1)
    for row, (subject, middle) in enumerate(result.medians.items()):
        y = _HEAD + row * _ROW
        least, most = (_LABEL_WIDTH + pick(result.values(subject)) * scale for pick in (min, max))
        colour = "#0969da" if subject == OURS or OURS not in result.samples else "#afb8c1"
        yield f'<text x="{_LABEL_WIDTH - 8}" y="{y + 12}" text-anchor="end">{escape(subject)}</text>'
        yield f'<rect x="{_LABEL_WIDTH}" y="{y}" width="{middle * scale:.1f}" height="16" fill="{colour}"/>'
        yield f'<path d="M{least:.1f} {y + 8}H{most:.1f}" stroke="#1f2328"/>'
        yield f'<text x="{most + 6:.1f}" y="{y + 12}">{figure(middle)}</text>'
