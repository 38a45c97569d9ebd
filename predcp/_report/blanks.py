"""Let one part of a report fail without the rest being lost."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def blank_on_failure(what: str, warnings: list[str], advice: str = "") -> Iterator[None]:
    """Turn any error into a warning, once: "`what`, because <the error>. `advice`"."""
    try:
        yield
    except Exception as error:
        if (text := f"{what}, because {reason_of(error)}. {advice}".strip()) not in warnings:
            warnings.append(text)


def reason_of(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
