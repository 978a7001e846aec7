"""Puts a matplotlib figure into the page, so that it can be read at any width.

An SVG that shrinks to a phone's width has text too small to read, so each figure is drawn twice
and the page's style shows one. The legend becomes HTML below it, where long names can wrap.
"""

import io

import numpy as np
from markupsafe import Markup
from matplotlib.artist import Artist, getp
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D, Bbox

NARROW_INCHES = 3.6
NARROW_HEIGHT = 0.8  # as a share of the wide drawing's
LABEL_GAP_PIXELS = 2
MARKER_TO_SVG = Affine2D().scale(8, -8)  # eight units wide, and y runs downwards
DASHES = {"-": "none", "--": "6 3", ":": "1 3", "-.": "6 2 1 2"}
FIGURE = Markup(
    '<figure><figcaption>{}</figcaption><div class="wide">{}</div><div class="narrow">{}</div>'
    '<ul class="legend">{}</ul></figure>'
)
LEGEND_ENTRY = Markup('<li><svg viewBox="-12 -6 24 12" color="{}">{}</svg><span>{}</span></li>')


def figure_html(figure: Figure) -> Markup:
    """The figure, with its label as the caption. The figure cannot be used again."""
    entries = [
        _legend_entry(handle, text.get_text())
        for legend in figure.legends
        for handle, text in zip(legend.legend_handles, legend.get_texts(), strict=True)
        if handle
    ]
    figure.legends.clear()
    wide = _to_svg(figure)
    figure.set_size_inches(NARROW_INCHES, NARROW_HEIGHT * figure.get_figheight())
    return FIGURE.format(figure.get_label(), wide, _to_svg(figure), Markup().join(entries))


def _to_svg(figure: Figure) -> Markup:
    figure.draw_without_rendering()
    for axes in figure.axes:
        _hide_crowded_labels(axes.xaxis)
        _hide_crowded_labels(axes.yaxis)
    stream = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(stream, format="svg", metadata=no_metadata)
    text = stream.getvalue()
    return Markup(text[text.index("<svg") :])  # matplotlib has escaped the text in it


def _hide_crowded_labels(axis: Axis) -> None:
    """Hide each tick label that would touch an earlier one."""
    shown: list[Bbox] = []
    for label in axis.get_ticklabels(which="both"):
        if label.get_text():
            box = label.get_window_extent().padded(LABEL_GAP_PIXELS)
            if box.count_overlaps(shown):
                label.set_visible(False)
            else:
                shown.append(box)


def _legend_entry(handle: Artist, name: str) -> Markup:
    if not isinstance(handle, Line2D):
        square = Markup('<path d="M-5-5h10v10h-10z" fill="currentColor"/>')
        return LEGEND_ENTRY.format(to_hex(getp(handle, "facecolor")), square, name)
    shapes = Markup()
    if dashes := DASHES.get(str(handle.get_linestyle())):
        line = Markup('<path d="M-12 0h24" stroke="currentColor" stroke-dasharray="{}"/>')
        shapes += line.format(dashes)
    marker = MarkerStyle(handle.get_marker())
    for outline in marker.get_path().to_polygons(marker.get_transform() + MARKER_TO_SVG):
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in np.asarray(outline))
        shapes += Markup('<polygon points="{}" fill="currentColor"/>').format(points)
    return LEGEND_ENTRY.format(to_hex(handle.get_color()), shapes, name)
