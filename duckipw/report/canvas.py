"""The look that the plots share, and the way from a figure to inline SVG."""

import io
import re
import textwrap
import warnings
from contextlib import AbstractContextManager
from typing import Any

import matplotlib.style
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter

TREATED, CONTROL, WEIGHTED, NAIVE, WARNING, FAINT = "#0b6fa4", "#c98a1b", "#0b6fa4", "#8a939c", "#c2410c", "#e6e9ec"
INK, MUTED = "#1d2730", "#5b6670"
WIDTH = 8.4  # inches
# A page leaves glyphs to the browser; a figure saved as a picture needs one of these for East Asian text.
WIDE_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Yu Gothic", "Meiryo", "Microsoft YaHei", "IPAexGothic")
STYLE: dict[str, Any] = {
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": NAIVE,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.h_pad": 0.08,
    "legend.frameon": False,
    "xtick.color": NAIVE,
    "ytick.color": NAIVE,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "svg.fonttype": "none",
}


class Plot(Figure):
    def _repr_svg_(self) -> str:
        """A notebook shows a plain figure only once pyplot has been imported."""
        return inline_svg(self, "notebook")


def style(**more: Any) -> AbstractContextManager[None]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    fonts = ["DejaVu Sans", *[name for name in WIDE_FONTS if name in installed][:1]]
    return matplotlib.style.context(["default", STYLE | {"font.family": fonts} | more])


def panels(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    figure = Plot(figsize=(WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def tiles(count: int, height: float) -> tuple[Figure, list[Axes]]:
    """Panels two abreast."""
    rows = (count + 1) // 2
    figure, axes = panels(rows, min(count, 2), rows * height + 0.4)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def logarithmic(axes: Axes, which: str) -> None:
    """A log scale with plain numbers on it. Call once the data are drawn."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    low, high = sorted(axis.get_view_interval())
    digits = "1" if high / low > 300 else "125" if high / low > 8 else "123456789"
    plain = FuncFormatter(lambda value, _: f"{value:g}" if high / low < 3 or f"{value:e}"[0] in digits else "")
    axis.set_major_formatter(plain)
    axis.set_minor_formatter(plain)


def finish(figure: Figure, *notes: str) -> Figure:
    """Add one legend and the notes on what is left out, and keep a $ in a name from starting a formula."""
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        entries |= {name: handle for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)}
    if entries:
        figure.legend(entries.values(), list(entries), loc="outside upper right", ncols=len(entries))
    if lines := textwrap.wrap(" ".join(filter(None, notes)), 135):
        figure.supxlabel("\n".join(lines), x=0.005, ha="left", fontsize=8, color=MUTED)
        figure.set_figheight(figure.get_figheight() + 0.15 * len(lines))
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    return figure


def inline_svg(figure: Figure, name: str) -> str:
    """Text stays text, for the browser's fonts. `name` keeps ids apart from those of the page's other plots."""
    buffer = io.StringIO()
    with style(**{"svg.hashsalt": name}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = buffer.getvalue()
    svg = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
    # Only inside tags, as the text between them is the user's.
    svg = re.sub(r"<[^>]*>", lambda tag: re.sub(r"(\.\d\d)\d+", r"\1", " ".join(tag[0].split())), svg)
    return re.sub(r">\s+<", "><", svg)
