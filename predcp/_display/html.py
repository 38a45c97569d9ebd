"""Build the parts of a self-contained HTML page. Whatever text they are given stays text."""

import base64
import io
from typing import Any

import numpy as np
import pandas as pd

from predcp._display.text import as_text, printable

_STYLE = """
.predcp { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 62em;
  margin: auto; padding: 1em; overflow-wrap: anywhere }
.predcp h1 { font-size: 1.5em } .predcp h2 { font-size: 1.15em; margin-top: 1.6em }
.predcp img { max-width: 100% } .predcp .scroll { overflow-x: auto }
.predcp table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
.predcp th, .predcp td { text-align: left; padding: .3em 1.4em .3em 0; border-bottom: 1px solid #dde2e8 }
.predcp tbody th { font-weight: normal; color: #4a5563 }
.predcp .by-name { font-size: .9em } .predcp .by-name td { white-space: nowrap }
.predcp .by-name tbody th { overflow-wrap: anywhere; min-width: 11em }
.predcp h3 { font-size: 1em; margin-bottom: .3em }
.predcp .formulas { font-size: .9em } .predcp .formulas td { vertical-align: top; padding-right: .7em }
.predcp .formulas td:last-child { overflow-wrap: anywhere; width: 100% }
.predcp .formulas td:first-child { min-width: 14em; overflow-wrap: anywhere }
.predcp .warning { border-left: 4px solid #c2410c; background: #fff4ec; padding: .5em .8em }
.predcp .note { color: #4a5563; font-size: .9em }
"""


def page(title: str, body: str) -> str:
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title></head><body>{body}</body></html>
"""


def fragment(title: str, warnings: list[str] | None, parts: list[str]) -> str:
    """Return the body of a page. Its styles reach nothing outside it, so a notebook can show it too.

    The classes stop a notebook from reading a name with dollar signs as mathematics.
    """
    said = [] if warnings is None else [paragraph(x, "warning") for x in warnings] or ["<p>No warnings.</p>"]
    start = f'<div class="predcp tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>'
    return "\n".join([start, f"<h1>{title}</h1>", *said, *parts, "</div>"])


def heading(text: str, level: int = 2) -> str:
    return f"<h{level}>{as_text(text, 'html')}</h{level}>"


def paragraph(text: str, kind: str = "text") -> str:
    """Return a paragraph of the kind "text", "note" or "warning"."""
    return f'<p class="{kind}">{as_text(text, "html")}</p>'


def image(figure: Any, alt: str) -> str:
    figure.savefig(png := io.BytesIO(), format="png", dpi=130)
    data = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{as_text(alt, "html")}" src="data:image/png;base64,{data}">'


def table(cells: pd.DataFrame, **options: Any) -> str:
    return f'<div class="scroll">{printable(cells).to_html(escape=True, border=0, **options)}</div>'


def cell(template: str, *values: float) -> str:
    return "–" if np.isnan(values[0]) else template.format(*values)


def interval(row: pd.Series, label: str, form: str = ".3g") -> str:
    """Return a median and its interval as text, with no exponent in numbers below a million."""
    ends = [format(row[f"{label}_{part}"], form) for part in ("median", "5%", "95%")]
    return (
        "–" if ends[0] == "nan" else "{} [{}, {}]".format(*(f"{float(x):g}" if "e" in x else x for x in ends))
    )
