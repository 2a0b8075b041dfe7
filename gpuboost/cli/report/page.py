"""HTML that needs no other file and no script. Every function here escapes the text it is given."""

import html
import io
import re
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes

from gpuboost.inspection.words import visible
from gpuboost.plots.lettering import write
from gpuboost.plots.style import Sheet

# Text stays text, so it can be searched, and the browser's fonts cover every script.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "gpuboost", "font.sans-serif": ["DejaVu Sans"]}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem } h3 { margin: 2rem 0 0 }
h2 { font-size: 1.25rem; margin-top: 2.5rem; padding-top: 1rem; border-top: 1px solid #ddd }
p { max-width: 46rem; white-space: pre-wrap }
aside p { background: #fdf3e7; border-left: 4px solid #d55e00; padding: .6rem 1rem }
th, td { text-align: left; vertical-align: top; padding: .1rem 1.5rem .1rem 0 }
th { white-space: nowrap }
.pictures { display: flex; flex-wrap: wrap; gap: 1rem 0; align-items: start }
figure { margin: 0; max-width: 100%; break-inside: avoid }
@media (min-width: 60rem) { .pictures figure { width: 50% } }
svg { max-width: 100%; height: auto }
svg * { stroke-linejoin: round }
svg text { font-family: "DejaVu Sans", Verdana, sans-serif !important; white-space: pre }
"""


def tag(name: str, text: str) -> str:
    return f"<{name}>{html.escape(visible(text))}</{name}>"


def notice(text: str) -> str:
    return f"<aside>{tag('p', text)}</aside>"


def picture(plot: Callable[..., Axes], *given: Any, **options: Any) -> str:
    """The result of a plotting function. A `title` takes the place of its own."""
    title, svg = options.pop("title", None), io.StringIO()
    with matplotlib.style.context(["default", _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        sheet = Sheet()
        ax = plot(*given, ax=sheet.add_subplot(), **options)
        if title:
            write(ax.title, title)
        sheet.savefig(svg, format="svg", dpi=144, metadata=_NO_METADATA)
    bare = re.sub(r'(?s)^.*?(?=<svg)|<style.*?</style>|(?<=<g) id="[^"]*"', "", svg.getvalue())
    return f"<figure>{bare}</figure>"


def pictures(figures: Iterable[str]) -> str:
    return f'<div class="pictures">{"".join(figures)}</div>'


def whole(title: str, parts: Iterable[str]) -> bytes:
    lines = [
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"{tag('title', title)}<style>{_STYLE}</style></head><body>{tag('h1', title)}",
        *parts,
        "</body></html>\n",
    ]
    return "\n".join(lines).encode()
