"""Keep users' names as text, in a terminal, on a page and in a plot."""

import html
from typing import Any, Literal

import pandas as pd


def as_text(text: Any, within: Literal["terminal", "html", "plot"] = "terminal") -> str:
    r"""Return the text so that it is shown, and does nothing.

    A character that cannot be printed, such as a newline, an escape or a change of direction, is spelt as
    Python spells it. Markup is escaped for HTML, and for Matplotlib the dollar sign that starts mathematics.

    >>> print(as_text("a\n<b>", "html"), as_text("$x$", "plot"))
    a\n&lt;b&gt; \$x\$
    """
    shown = "".join(x if x.isprintable() else repr(x)[1:-1] for x in str(text))
    if within == "html":
        return html.escape(shown)
    return shown.replace("$", r"\$") if within == "plot" else shown


def printable(table: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of the table with `as_text` applied to the strings in its cells and its labels."""

    def shown(x: Any) -> Any:
        return as_text(x) if isinstance(x, str) else x

    return table.map(shown).rename(index=shown, columns=shown)
