"""Assemble the statement of a model's prior."""

import copy
from collections.abc import Mapping
from textwrap import fill
from typing import Any

import pandas as pd
import pymc as pm

from predcp._bambi.fit import is_model
from predcp._bambi.origins import origins
from predcp._display import html
from predcp._display.text import as_text
from predcp._pymc.reparameterized import readable
from predcp._pymc.roles import Role, roles
from predcp._statement import listing, methods
from predcp._statement.formulas import Formulas
from predcp._statement.record import record_of
from predcp._storage import Stored

_WIDTH, _WIDEST_NAME = 100, 28


class Statement(Stored):
    """This states a model's whole prior. Print it, or take its `methods` paragraph or `to_dict()`."""

    def __init__(self, model: pm.Model, of_each: Mapping[str, Role], bambi: Any = None) -> None:
        record = record_of(model, of_each, bambi and origins(bambi))
        text = as_text(methods.paragraph(Formulas(record)))
        self._record: dict[str, Any] = record | {"methods": text, "citations": methods.citations(text)}

    @property
    def methods(self) -> str:
        """This is the paragraph for a paper, on one line."""
        return self._record["methods"]

    def to_dict(self) -> dict[str, Any]:
        """Return the prior as data that JSON can hold, from which its density can be rebuilt."""
        return copy.deepcopy(self._record)

    def __repr__(self) -> str:
        parts = [_wrapped(self.methods)]
        for title, lines in listing.sections(Formulas(self._record)).items():
            width = min(max(len(as_text(name)) for name, *_ in lines), _WIDEST_NAME)
            shown = (
                _wrapped(f"  {as_text(name):{width}} {sign} {text}", width + 5) for name, sign, text in lines
            )
            parts.append("\n".join([as_text(title), *shown]))
        references = (_wrapped(f"  {x}", 4) for x in self._record["citations"])
        return "\n\n".join([*parts, "\n".join(["References", *references]), _wrapped(self._footnote())])

    def _repr_html_(self) -> str:
        return html.fragment("The prior", None, self._parts())

    def _parts(self) -> list[str]:
        """Return the parts of a page, under no heading of their own."""
        parts = [html.paragraph(self.methods)]
        for title, lines in listing.sections(Formulas(self._record)).items():
            table = html.table(pd.DataFrame(lines), header=False, index=False, classes="formulas")
            parts += [html.heading(title, 3), table]
        references = (html.paragraph(x, "note") for x in self._record["citations"])
        return [*parts, html.heading("References", 3), *references, html.paragraph(self._footnote(), "note")]

    def _footnote(self) -> str:
        record = self._record
        text = f"Fingerprint {record['fingerprint']}, by predcp {record['software']['predcp']}."
        text += " The numbers here are rounded, and to_dict() has them in full."
        if names := record["not_written_out"]:
            text += f" The prior runs code that is not written out ({', '.join(names)}), so publish that too."
        return text


def describe(model: Any) -> Statement:
    """State a model's whole prior: as a paragraph for a paper, as formulas, and as data.

    `print` the result, or show it in a notebook. Its `methods` is the paragraph alone. Its `to_dict()` can be
    saved as JSON, and holds all that is needed to rebuild the prior's density.

    Parameters
    ----------
    model : a PyMC or Bambi model, with any priors

    Examples
    --------
    >>> with pm.Model() as model:
    ...     effect = pm.Normal("effect", 0, pm.HalfNormal("sd", 2), shape=3)
    ...     y = pm.Bernoulli("y", logit_p=effect, observed=[1, 0, 1])
    >>> describe(model).methods.split(". ")[1]
    'The standard deviation sd had a half-normal prior with scale 2'
    >>> describe(model).to_dict()["variables"][0]["distribution"]
    {'family': 'HalfNormal', 'parameters': {'sigma': 2}}
    """
    bambi = None
    if is_model(model):
        if not model.built:
            (model := copy.copy(model)).build()
        bambi, model = model, model.backend.model
    if not isinstance(model, pm.Model):
        raise TypeError(f"model must be a PyMC or a Bambi model, not a {type(model).__name__}.")
    return Statement(model := readable(model), roles(model), bambi)


def _wrapped(text: str, indent: int = 0) -> str:
    options: Any = {"break_long_words": False, "break_on_hyphens": False}
    return fill(as_text(text), _WIDTH, subsequent_indent=" " * indent, **options)
