"""ONNX's own test runner, through fusel.onnx_backend. Every test passes, but for those listed here."""

import warnings

import onnx.backend.test
import pytest

from fusel import onnx_backend

# docs/operators.md says what is refused.
REFUSED = [
    "image_decoder|test_gradient_of",
    "dequantize_?packed",
]
NOT_COMPARABLE = [
    # Their values are those of NumPy's generator.
    "test_bernoulli|test_training_dropout(_default)?(_mask)?_cpu",
    # They expect log(1 + 3e-8) from a sum in their own dtype. ONNX's reference fails them too.
    "test_logsoftmax_small_log_probability_float.._axis_-?.?_expanded(_ver18)?_cpu",
    # They expect NumPy's rounding error of 1.9e-7, to within 1e-7, where the value is 0.
    "test_dft_inverse",
    # Two results are two steps of float16 off after a long chain in that dtype, which is past 1e-3.
    "test_attention_4d_causal_fp16_expanded",
    # The runner cannot compare a scalar within a sequence.
    "test_loop16_seq_none",
    # It counts the overhang of ceil_mode as padding, which PyTorch and ONNX Runtime do not.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
]


@pytest.fixture(autouse=True)
def private_onnx_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNX_HOME", str(tmp_path))


with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # ONNX makes its cases with overflows, on purpose
    suite = onnx.backend.test.BackendTest(onnx_backend, __name__)
for pattern in ["_cuda$", *REFUSED, *NOT_COMPARABLE]:
    suite.exclude(pattern)
globals().update(suite.test_cases)
