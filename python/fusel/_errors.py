"""The exceptions. Wrong usage raises ValueError or TypeError, and lack of memory MemoryError."""


class Error(RuntimeError):
    """The base of fusel's errors. Raised itself, it reports a fault inside fusel."""

    __module__ = "fusel"


class InvalidError(Error, ValueError):
    """The model or an input is wrong, or a file cannot be read."""

    __module__ = "fusel"


class UnsupportedError(Error, NotImplementedError):
    """The model is valid, but this build or engine cannot run it."""

    __module__ = "fusel"
