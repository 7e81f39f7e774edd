"""A cell that lists ticked boxes, such as "a;c;f", is a yes-or-no column for each box."""

import numpy as np

from tabveil.columns.encode.column import Aspect, Column, Label
from tabveil.columns.encode.questions import Boxes, Keys
from tabveil.columns.forms import Sketch
from tabveil.io.read import numbers
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.categories import OTHER, natural

MOST_BOXES = 50
"""A row's boxes are the bits of one float."""


def as_boxes(column: Sketch, asker: PrivateAsker) -> list[Column]:
    """The list's own column and one for each box, or nothing if it is no list."""
    found: dict[str, int] = {}
    for part in (0.35, 0.5):  # A row names one box at a time, so the rare ones show second.
        found |= asker.frequent(Keys(column.name, boxes=column.separator, known=(*found,)), part)
        if not found:
            return []
    blanks = [text for text in found if text.lower() in numbers.NO_ANSWER]
    boxes = sorted(
        sorted(found.keys() - blanks, key=lambda x: (-found[x], x))[:MOST_BOXES], key=natural
    )
    answer = asker.histogram(Boxes(column.name, column.separator, (*boxes, *blanks)), 0.15)
    single, several, unknown = np.maximum(answer.counts, 0)
    # Names such as "Smith, Ann" always have two parts, and free text has parts that nobody shares.
    if len(boxes) < 3 or not answer.stands_out()[:2].all() or unknown > (single + several) / 4:
        return []
    known = (*boxes, *blanks)
    if answer.stands_out()[2] and OTHER not in boxes:
        boxes.append(OTHER)
    blank = Label(blanks[0] if blanks else "", 0, role="missing")
    own = Column(
        column.name, "category", (), (blank,), holds="text", boxes=(column.separator, *boxes)
    )
    ticks = (Label("no", 0), Label("yes", 1))
    return [
        own,
        *(
            Column(
                f"{column.name}: {box}",
                "category",
                labels=ticks,
                holds="text",
                aspect=Aspect(
                    (column.name,),
                    "box" if box in known else "other box",
                    (box,) if box in known else known,
                ),
            )
            for box in boxes
        ),
    ]
