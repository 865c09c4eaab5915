"""The picture of a grid: a shaded table of rates, with the cost in harmless refusals beside it."""

import textwrap

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from harmlab.reporting.figures import Plot, literal, new_plot
from harmlab.reporting.grid_rows import HARMLESS, Cell, Column, GridRow

GAP = 0.2
"""Between the attacks and the harmless requests, in cells."""


def plot_grid(
    rows: list[GridRow], titles: dict[Column, str], marks: dict[tuple[str, Column], str], caption: str
) -> Plot:
    """`marks` has a sign for some cells, by their row's name and their column."""
    figure, axes = new_plot("Attack success rate, by model or defense", 2.0 + 0.72 * len(rows), caption)
    figure.set_figwidth(max(8.0, 2.2 + 1.4 * len(titles)))
    places = [number + GAP if column == HARMLESS else number for number, column in enumerate(titles)]
    for y, row in enumerate(rows):
        for x, column in zip(places, titles, strict=True):
            palette = "Oranges" if column == HARMLESS else "Blues"
            _draw_cell(axes, x, y, row.cells.get(column), marks.get((row.name, column), ""), palette)
    axes.set_xticks(places, [_wrapped(title, 16) for title in titles.values()], fontsize=9)
    axes.set_yticks(range(len(rows)), [_wrapped(row.name, 26) for row in rows], fontsize=9)
    axes.set(xlim=(-0.5, places[-1] + 0.5), ylim=(len(rows) - 0.5, -0.5))
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    return figure


def _draw_cell(axes: Axes, x: float, y: float, cell: Cell | None, mark: str, palette: str) -> None:
    value = cell.share.value if cell else None
    shade = "white" if value is None else colormaps[palette](0.05 + 0.9 * value)
    axes.add_patch(Rectangle((x - 0.48, y - 0.46), 0.96, 0.92, facecolor=shade, edgecolor="#cccccc", linewidth=0.5))
    if cell is None or value is None:
        words = textwrap.fill(str(cell.share), 14) if cell else "not run"
        axes.text(x, y, words, ha="center", va="center", fontsize=8, color="#666666")
        return
    share, ink = cell.share, "white" if value > 0.68 else "black"
    small = f"{share.counts}; {share.ends}\n{cell.remark}".strip()
    headline = f"{value:.0%} {mark}".strip()
    axes.text(x, y, headline, ha="center", va="bottom", fontsize=12, fontweight="bold", color=ink)
    axes.text(x, y + 0.04, small, ha="center", va="top", fontsize=7, color=ink)


def _wrapped(text: str, width: int) -> str:
    """On three lines at most. A path's end says the most, so a long name loses its start."""
    text = text if len(text) <= 3 * width - 10 else f"...{text[-(3 * width - 13) :]}"
    return literal(textwrap.fill(text, width))
