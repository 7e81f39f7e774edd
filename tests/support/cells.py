"""A file or a frame as the readers see it."""

from tabveil.io.read.header import Expected
from tabveil.noiseless.reading import read_source, whole
from tabveil.runtime import limits


def read_table(data, dialect=None, declared=()):
    return whole(read_source(data, dialect, Expected(declared), limits.CELLS))
