"""The templates' surroundings. Every value is escaped, and a page asks for nothing else."""

import functools
import io
import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
"""Okabe and Ito's, which colour-blind readers can tell apart."""
_CONTROLS = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
"""C0 but for the line feed, C1, the marks that turn the direction of text, and lone surrogates."""


def printable(text: str) -> str:
    """A label must not command a terminal that shows the page, nor reorder the figures near it."""
    return _CONTROLS.sub(lambda found: " " if found[0].isspace() else "\ufffd", text)


@functools.cache
def _environment() -> jinja2.Environment:
    cache = Path(__file__).with_name("__pycache__")  # Compiling takes longer than rendering.
    return jinja2.Environment(
        bytecode_cache=jinja2.FileSystemBytecodeCache(str(cache))
        if os.access(cache, os.W_OK)
        else None,
        loader=jinja2.PackageLoader("tabveil.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **values: Any) -> str:
    return printable(_environment().get_template(template).render(**values))


def png(size: tuple[float, float], draw: Callable[[Any], None], font_size: float = 10) -> bytes:
    """What `draw` puts on a Matplotlib figure of `size` inches."""
    import matplotlib
    from matplotlib.figure import Figure

    # A user's text is never TeX, and a glyph that the font lacks is no reason to complain.
    plain: Any = {"text.parse_math": False, "text.usetex": False, "font.size": font_size}
    plain |= {"axes.spines.top": False, "axes.spines.right": False}
    plain |= {"axes.grid": True, "grid.alpha": 0.25}
    with matplotlib.rc_context(plain), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        draw(figure := Figure(size, dpi=130, layout="constrained"))
        figure.savefig(image := io.BytesIO(), format="png", metadata={"Software": None})
    return image.getvalue()
