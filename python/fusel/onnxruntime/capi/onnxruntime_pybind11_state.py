"""ONNX Runtime's exceptions. Each is also the one of fusel's that means the same."""

from fusel._errors import Error, InvalidError, UnsupportedError


class Fail(Error):
    """A run was told to terminate."""


class InvalidArgument(InvalidError):
    """A name, a dtype, a shape or a value in a run is wrong."""


class NoSuchFile(InvalidError):
    """The model's file does not exist."""


class InvalidProtobuf(InvalidError):
    """The file is no ONNX model."""


class InvalidGraph(InvalidProtobuf):
    """The file does not hold a valid ONNX model, at whatever level."""


class NotImplemented(UnsupportedError):
    """The model or an option is valid, but fusel cannot run it."""


class RuntimeException(Error):
    """For clients that catch it. fusel does not raise it."""


class EPFail(Error):
    """For clients that catch it. fusel does not raise it."""
