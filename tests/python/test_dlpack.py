"""DLPack's protocol, with a producer that passes NumPy's memory off as something else."""

import ctypes

import numpy as np
import pytest
from graphs import squares

import fusel

CPU, CUDA, PINNED, MANAGED = 1, 2, 3, 13
X = np.arange(12, dtype=np.float32).reshape(3, 4)
COUNTER = b'node { name: "v" op: "VariableV2" attr { key: "dtype" value { type: DT_FLOAT } } }'

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Header(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_deleter_flags_and_data", ctypes.c_uint64 * 4),
        ("device", ctypes.c_int32),
    )


class Producer:
    def __init__(self, device, major=1):
        self.device, self.major, self.streams = device, major, []

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams.append(stream)
        capsule = X.__dlpack__(max_version=max_version)
        header = Header.from_address(capsule_pointer(capsule, b"dltensor_versioned"))
        header.major, header.device = self.major, self.device
        return capsule


@pytest.mark.parametrize("device", [CPU, PINNED])
def test_host_memory_is_asked_for_with_no_stream(device):
    producer = Producer(device)
    np.testing.assert_array_equal(fusel.load(squares()).run({"x": producer})["y"], X * X + X)
    assert producer.streams == [None]


@pytest.mark.parametrize("device", [CUDA, MANAGED])
def test_device_memory_is_asked_for_on_the_legacy_stream_and_reaches_the_engine(device):
    producer = Producer(device)
    with pytest.raises(fusel.UnsupportedError, match="input 'x' is not in host memory"):
        fusel.load(squares()).run({"x": producer})
    with pytest.raises(fusel.UnsupportedError, match="variable 'v' is not in host memory"):
        fusel.load(COUNTER).variables["v"] = producer
    assert producer.streams == [1, 1]


def test_another_major_version_is_refused():
    with pytest.raises(fusel.UnsupportedError, match="major version of DLPack"):
        fusel.load(squares()).run({"x": Producer(CPU, major=2)})


def test_unaligned_memory_is_copied():
    torch = pytest.importorskip("torch")
    x = torch.frombuffer(bytearray(b"\0" + X.tobytes()), dtype=torch.float32, offset=1)
    np.testing.assert_array_equal(fusel.load(squares()).run({"x": x})["y"], (X * X + X).ravel())
