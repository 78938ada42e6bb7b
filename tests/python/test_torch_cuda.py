"""What is particular to CUDA tensors: streams, graphs, late faults and PyTorch's allocator."""

import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def compiled(function):
    return torch.compile(function, backend="fusel", fullgraph=True)


def columns_normalised(x, scale):
    return (x - x.mean(0)) * x.var(0).rsqrt() * scale


def test_work_goes_to_the_current_stream():
    function, x = compiled(columns_normalised), torch.randn(4096, 256, device="cuda")
    function(x, 2.0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # work on any other stream would read the old x
        x.uniform_()
        assert_close(function(x, 2.0), columns_normalised(x, 2.0), rtol=1e-4, atol=1e-4)


def test_a_warm_call_is_captured_in_a_graph():
    function, x = compiled(columns_normalised), torch.randn(4096, 256, device="cuda")
    scale = torch.tensor(2.0, device="cpu")
    function(x, scale)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = function(x, scale)
    x.uniform_()
    graph.replay()
    assert_close(y, columns_normalised(x, scale), rtol=1e-4, atol=1e-4)


OUT_OF_RANGE = """
import pytest, torch
function = torch.compile(lambda table, ids: table[ids] + 1, backend="fusel", fullgraph=True)
with pytest.raises(RuntimeError):
    function(torch.randn(5, 8, device="cuda"), torch.tensor([1, 5], device="cuda")).cpu()
"""


def test_an_index_out_of_range_fails_before_the_result_is_seen():
    subprocess.run([sys.executable, "-c", OUT_OF_RANGE], check=True)


def test_an_unaligned_view_gives_the_same_bits():
    function, memory = compiled(lambda x: x.softmax(-1)), torch.randn(1 + 64 * 512, device="cuda")
    view = memory[1:].view(64, 512)
    assert torch.equal(function(view), function(view.clone()))


def test_more_elements_than_32_bits_count():
    x = torch.zeros(2**32 + 16, dtype=torch.int8, device="cuda")
    x[-1] = 5
    y, largest = compiled(lambda x: (x + 1, x.amax()))(x)
    assert (y[0].item(), y[-2].item(), y[-1].item(), largest.item()) == (1, 1, 6, 5)
