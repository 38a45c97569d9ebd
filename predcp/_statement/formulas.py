"""Show the expressions and the distributions of a record as formulas."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

_LONGEST, _LONGEST_REPEATED = 200, 30
"""A longer formula gets a line of its own, and is called by the number of its step."""
_INFIX = {
    **{"add": (" + ", 1), "subtract": (" − ", 1), "multiply": (" · ", 2), "true_divide": (" / ", 2)},
    **{"matmul": (" @ ", 2), "power": ("^", 3), "less": (" < ", 0), "less_equal": (" ≤ ", 0)},
    **{"greater": (" > ", 0), "greater_equal": (" ≥ ", 0), "equal": (" = ", 0), "not_equal": (" ≠ ", 0)},
}
_ONLY_SHAPES = {"expand_dims", "squeeze", "reshape", "broadcast_to"}
_TIGHTEST = 4


class Formula(NamedTuple):
    text: str
    binding: int = _TIGHTEST
    """It needs brackets inside an operator that binds more tightly than this."""
    reads: tuple[str, ...] = ()
    steps: tuple[int, ...] = ()
    """Its text calls these steps by their numbers."""

    def inside(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def number(x: Any, digits: int = 4) -> str:
    """Return a number as it was typed, if that had up to 6 digits, and otherwise rounded."""
    if isinstance(x, str):
        return x.replace("inf", "∞").replace("-", "−")
    is_typed = np.isclose(float(f"{x:.6g}"), x, rtol=1e-12, atol=0)
    return f"{float(f'{x:.{6 if is_typed else digits}g}') + 0.0:g}".replace("-", "−", int(x < 0))


class Formulas:
    """This shows the expressions of one record."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.record, self._steps = record, list[Formula]()
        self.own_lines, self.called = dict[int, Formula](), set[int]()
        """These are the steps that have lines of their own, and those of them that were shown by number."""
        uses = Counter(x.get("step") for y in record["steps"] for x in y["arguments"] if isinstance(x, dict))
        for i, step in enumerate(record["steps"]):
            if len((found := self._of_step(**step)).text) > (_LONGEST_REPEATED if uses[i] > 1 else _LONGEST):
                self.own_lines[i], found = found, Formula(f"step{i}", reads=found.reads, steps=(i,))
            self._steps.append(found)

    def __call__(self, x: Any) -> str:
        return self._shown(self.formula(x)).text

    def _shown(self, x: Formula) -> Formula:
        self.called.update(x.steps)
        return x

    def _factor(self, x: Any, binding: int = 2) -> str:
        return self._shown(self.formula(x)).inside(binding)

    def formula(self, x: Any) -> Formula:
        match x:
            case {"step": i}:
                return self._steps[i]
            case {"variable": name}:
                return Formula(name, reads=(name,))
            case {"array": name}:
                return Formula(name)
            case {"family": _}:
                return Formula(self.distribution(x))
            case list():
                return Formula(f"[{', '.join(map(self, x))}]")
        return Formula("") if x is None else Formula(text := number(x), 1 if text[0] == "−" else _TIGHTEST)

    def values(self, x: Any) -> np.ndarray | None:
        """Return the numbers of an expression, if it is fixed and the record has them."""
        if isinstance(x, dict):
            x = self.record["arrays"].get(x.get("array"), {}).get("values")
        return None if x is None else np.array(x, float)

    def distribution(self, x: dict[str, Any]) -> str:
        match x["family"]:
            case "Budget":
                return f"the joint prior {x['budget']!r}"
            case "PredCP":
                return f"PredCP on the {x['on']}, for the variance τ: {self.density(x, 'τ')}"
            case "ByElement":
                options = "; ".join(f"{i}: {self(y)}" for i, y in enumerate(x["options"]))
                return f"by element {self(x['parameters']['which'])}, where {options}"
            case "LayerwisePredCP":
                kind, priors = (
                    "residual" if x["residual"] else "plain",
                    map(self.kappa_prior, x["kappa_priors"]),
                )
                network = f"{x['depth']} {kind} layers of width {x['width']}, size={self(x['size'])}"
                return f"PredCP on each layer's {x['on']} ({network}): {'; '.join(priors)}"
        parts = [f"{name}={self(y)}" for name, y in x["parameters"].items()]
        parts += [f"terms={x['terms']}"] if "terms" in x else []
        text, density = f"{x['family']}({', '.join(parts)})", x.get("log_density")
        is_unnamed = not parts or "parameter 1" in x["parameters"]
        return f"{text} with log density {self(density['expression'])}" if density and is_unnamed else text

    def density(self, x: dict[str, Any], variance: str) -> str:
        """Show a prior on κ and its curve. The default of a budget has a simpler form."""
        prior = x["kappa_prior"]
        if "spread" in x and prior["family"] == "HalfT":
            return f"√{variance} ~ HalfStudentT(nu={self(prior['nu'])}, sigma={self(x['spread'])})"
        if "spread" in x:
            square = f"{self._factor(x['spread'], _TIGHTEST)}²"
            return f"{variance} / ({variance} + {square}) ~ Beta({self(prior['a'])}, {self(prior['b'])})"
        truncated = ", truncated to the range of κ" * x["is_truncated"]
        return f"{self.kappa_prior(prior)}{truncated}, where κ = {self._curve(x['curve'], variance)}"

    def kappa_prior(self, x: dict[str, Any], kappa: str = "κ") -> str:
        shown = {key: self(y) for key, y in x.items() if key not in ("family", "prior")}
        if x["family"] == "Tempered":
            where = f"with λ = w · (exp(κ/w) − 1) and w = {shown['information']}"
            return f"{self.kappa_prior(x['prior'], 'λ')}, {where}"
        return {
            "R2": "2{κ} / (1 + 2{κ}) ~ Beta({a}, {b})",
            "HalfT": "√(2{κ}) ~ HalfStudentT(nu={nu}, sigma=1)",
            "Tail": "√{κ} ~ Exponential, with P({κ} > {kappa}) = {prob}",
            "LogCauchy": "log {κ} ~ Cauchy({loc}, {scale})",
            "LogNormalMixture": "log {κ} ~ NormalMixture(w={weights}, mu={means}, sigma={sds})",
            "PyMC": "{κ} ~ {distribution}",
        }[x["family"]].format(κ=kappa, **shown)

    def restriction(self, x: Any) -> str:
        if isinstance(x, str):
            return x
        return " and ".join(f"{'above' if end == 'lower' else 'below'} {self(y)}" for end, y in x.items())

    def _curve(self, x: dict[str, Any], variance: str) -> str:
        if x["kind"] == "linear":
            return f"{self._factor(x['slope'])} · {variance}"
        if x["kind"] == "rescaled":
            return self._curve(x["curve"], f"{self._factor(x['factor'])} · {variance}")
        if x["kind"] == "formula":
            return f"exp({self(x['log_kappa']).replace(x['log_tau'], f'log {variance}')})"
        weight, size, v = (
            "" if x[key] in (1, [1]) else f"{self._factor(x[key])} · " for key in ("weight", "size", "v")
        )
        where = f", with η ~ Normal(a, variance s) and a = {self(x['a'])}" * ("η" in x["G"])
        return f"{'Σ ' * bool(weight)}{weight}{size}G({v}{variance}) and G(s) = {x['G']}{where}"

    def _of_step(self, function: str, arguments: list[Any], **options: Any) -> Formula:
        parts = [*map(self.formula, arguments)]
        reads = tuple(dict.fromkeys(name for x in parts for name in x.reads))
        steps = tuple(dict.fromkeys(i for x in parts for i in x.steps))
        return Formula(*_applied(function, parts, options), reads, steps)


def _applied(function: str, parts: list[Formula], options: dict[str, Any]) -> tuple[str, int]:
    texts, first = [x.text for x in parts], parts[0] if parts else Formula("")
    if function == "multiply" and (x := texts[-1][5:-1]) and texts == [f"abs({x})^(−0.5)", f"sign({x})"]:
        return f"1/sqrt({x})", 2  # PyMC writes the sd so, given a precision.
    if function == "where" and texts[-1] == "nan":  # It only checks a value.
        return parts[1].text, parts[1].binding
    if function in _INFIX:
        sign, binding = _INFIX[function]
        later = binding + (function not in ("add", "multiply"))
        others = (x.inside(later) for x in parts[1:])
        return sign.join([first.inside(binding + (function == "power")), *others]), binding
    match function:
        case _ if function in _ONLY_SHAPES:
            return first.text, first.binding
        case "negative":
            return f"−{first.inside(2)}", 1
        case "square":
            return f"{first.inside(_TIGHTEST)}²", 3
        case "transpose" if options["axes"] == [1, 0]:
            return f"{first.inside(_TIGHTEST)}ᵀ", 3
        case "index":
            return f"{first.inside(_TIGHTEST)}[{', '.join(texts[1:])}]", _TIGHTEST
        case "slice":
            return ":".join(texts).removesuffix(":"), _TIGHTEST
        case "stack":
            return f"[{', '.join(texts)}]", _TIGHTEST
    settings = [f"{key}={x}" for key, x in options.items() if x is not None]
    if function.startswith("pytensor.") and "digest" not in options:
        settings = []
    return f"{function.removeprefix('pytensor.')}({', '.join([*texts, *settings])})", _TIGHTEST
