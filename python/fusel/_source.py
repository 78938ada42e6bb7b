"""What a model was loaded from, so that a pickle can carry it to a machine that lacks its files.

A model keeps its weights only in the form that it runs, so a pickle takes them from the files again.
"""

import contextlib
import os
import re
import resource
import stat
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from fusel import _native
from fusel._errors import InvalidError, UnsupportedError

Options = tuple[tuple[str, str], ...]

_CHANGES_A_TABLE = rb"LookupTable(Insert|Remove)"  # only a checkpoint could hold what it has become


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class _File:
    """One version of a file. It stays open while descriptors are plenty, so it may be removed or replaced."""

    _descriptor: int | None = None

    def __init__(self, path: bytes) -> None:
        self._path = os.path.realpath(path)
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(f"{os.fsdecode(path)} is not a plain file")
        self._version = _version(status)
        descriptor = os.open(path, os.O_RDONLY)
        if descriptor < resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4:
            self._descriptor = descriptor
        else:
            os.close(descriptor)

    def __del__(self, close: Any = os.close) -> None:
        if self._descriptor is not None:
            close(self._descriptor)

    def read(self) -> bytes:
        # Opened anew, since threads and forked children would share the descriptor's position.
        path = self._path if self._descriptor is None else b"/proc/self/fd/%d" % self._descriptor
        with open(path, "rb") as file:
            contents = file.read()
            if _version(os.fstat(file.fileno())) != self._version:
                raise OSError(f"{os.fsdecode(self._path)} has been rewritten since it was loaded")
        return contents


def _files_under(folder: bytes, within: bytes) -> list[bytes]:
    """By their paths from `folder`."""
    walk = os.walk(os.path.join(folder, within))
    return [os.path.relpath(os.path.join(at, name), folder) for at, _, names in walk for name in names]


def _hold_files(model: _native.Model) -> dict[bytes, _File]:
    """By their paths from the model's folder, the graph first. A checkpoint is not among them."""
    path, data_files, is_saved_model, _ = model.files()
    assert path is not None
    folder, name = os.path.split(path)
    assets = _files_under(folder or b".", b"assets") if is_saved_model else []
    files = {name: _File(os.path.join(folder, name)) for name in (name, *data_files, *assets)}
    model.check_files()
    return files


class Loaded:
    """A native model, with the files and options that would load it again. Its signatures share this."""

    def __init__(
        self, model: _native.Model, options: Options, files: Mapping[bytes, bytes | _File], obstacle: str = ""
    ) -> None:
        self.model = model
        self._options, self._files, self._obstacle = options, files, obstacle

    @classmethod
    def from_bytes(cls, contents: bytes, options: Options) -> "Loaded":
        return cls(_native.load(contents, False, options), options, {b"model": contents})

    @classmethod
    def from_path(cls, path: bytes, options: Options) -> "Loaded":
        model = _native.load(path, True, options)
        try:
            return cls(model, options, _hold_files(model))
        except (OSError, InvalidError) as error:
            return cls(model, options, {}, obstacle=str(error))

    def _checkpoint(self) -> dict[bytes, bytes]:
        import tempfile  # slow to import

        with tempfile.TemporaryDirectory(prefix=b"fusel-") as folder:
            self.model.save(os.path.join(folder, b"variables", b"variables"))
            names = _files_under(folder, b"variables")
            return {name: _File(os.path.join(folder, name)).read() for name in names}

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            if self._obstacle:
                raise OSError(self._obstacle)
            files = {name: it if isinstance(it, bytes) else it.read() for name, it in self._files.items()}
        except OSError as error:
            raise InvalidError(f"the model cannot be pickled, which needs its files: {error}") from None
        stored = self.model.files()[3]
        if stored is None and re.search(_CHANGES_A_TABLE, next(iter(files.values()))):
            raise UnsupportedError("a model that changes a table can be pickled only as a SavedModel")
        values = {}
        for name in sorted(set(self.model.names(_native.VARIABLES)).difference(stored or ())):
            with contextlib.suppress(InvalidError):  # it has no value yet
                values[name] = self.model.get_variable(name)
        return unpickle, (files, {} if stored is None else self._checkpoint(), values, self._options)


def _load_files(files: dict[bytes, bytes], options: Options) -> _native.Model:
    import tempfile  # slow to import

    graph = next(iter(files))
    if len(files) == 1:
        return _native.load(files[graph], False, options)
    with tempfile.TemporaryDirectory(prefix=b"fusel-") as folder:
        for name, contents in files.items():
            os.makedirs(os.path.dirname(os.path.join(folder, name)), exist_ok=True)
            with open(os.path.join(folder, name), "wb") as file:
                file.write(contents)
        return _native.load(os.path.join(folder, graph), True, options)


def unpickle(
    files: dict[bytes, bytes],
    checkpoint: dict[bytes, bytes],
    values: dict[str, NDArray[Any]],
    options: Options,
) -> Loaded:
    """Stored pickles call this, and `Model`, so later releases must keep their names and arguments."""
    model = _load_files(files | checkpoint, options)
    for name, value in values.items():
        model.set_variable(name, value)
    return Loaded(model, options, files)
