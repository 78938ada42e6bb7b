"""How the backend lives with PyTorch: regions, layouts, writes, sizes, threads and errors."""

import copy
import os
import subprocess
import sys
import weakref
from itertools import accumulate
from pathlib import Path

import pytest
import torch
from compiled import comparer, left_to_torch, randn, regions_in
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import fusel

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("engine", ["vm", "native", "sim-ascend950", "sim-ascend-a2"])
def test_normalized_rows_are_exact(engine):
    same = comparer(lambda x: x / (x.sum(-1, keepdim=True) + 1e-20), exact=True, dynamic=True, engine=engine)
    for tail in (3, 7, 8, 33):
        same((torch.randint(1, 200, (37, tail)) / 8).requires_grad_())


# Regions


def test_an_operator_with_no_translation_stays_between_regions(capsys):
    comparer(lambda x, w: x.sin().atan2(w.t()).relu() + x.cos(), log=True)(randn(4, 4), randn(4, 4))
    log = capsys.readouterr().err
    assert left_to_torch(log) == ["aten.atan2.default"]
    assert regions_in(log) == 2


def test_work_waits_for_the_region_that_uses_it(capsys):
    comparer(lambda x, y, w: x.exp() * 2 + y.atan2(w), log=True)(randn(4, 4), randn(4, 4), randn(4, 4))
    assert regions_in(capsys.readouterr().err) == 1


def test_views_alone_make_no_region(capsys):
    comparer(lambda x: (x.t()[1:].atan2(x[1:]), x[0]), log=True)(randn(4, 4))
    log = capsys.readouterr().err
    assert regions_in(log) == 0
    assert "nothing to fuse" in log


def test_a_chain_of_views_may_be_long():
    def peel(x):
        for _ in range(sys.getrecursionlimit() // 2):
            x = x[1:]
        return x + 1, x.atan2(x)

    comparer(peel)(randn(sys.getrecursionlimit() // 2 + 3, 2))


def test_the_log_gives_source_lines_and_a_summary(capsys):
    def layer(x, w):
        angle = x.atan2(w)
        return angle.relu() + 1

    comparer(layer, log=True)(randn(4, 4), randn(4, 4))
    angle, _, fused, summary = capsys.readouterr().err.splitlines()[-4:]
    assert angle.endswith(f"[test_torch_backend.py:{layer.__code__.co_firstlineno + 1}]")
    assert fused.endswith(f"[test_torch_backend.py:{layer.__code__.co_firstlineno + 2}]")
    assert summary == "  in all: 2 operators in 1 region; left to PyTorch: 1 aten.atan2.default"


def test_regions_appear_in_the_profiler():
    compiled, x = torch.compile(lambda x: (x + 1).relu(), backend="fusel"), randn(4)
    compiled(x)
    with torch.profiler.profile() as profile:
        compiled(x)
    assert "fusel::add_relu" in [event.name for event in profile.events()]


def test_what_fusel_lacks_stays_with_torch(capsys):
    comparer(lambda x: (torch.complex(x, x) * 2).abs().sort().values + 1, log=True)(randn(5))
    assert "fusel has no torch.complex64" in capsys.readouterr().err


def test_sizes_that_depend_on_data():
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True):
        same = comparer(lambda x: ((x * 2)[x > 0].exp().sum() + x, x * x.argmax().item()))
        same(randn(9))
        same(randn(9))


# Layouts and aliasing


def test_inputs_of_any_layout():
    same = comparer(lambda x, y: x * y - x.mean(1, keepdim=True))
    same(randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last).requires_grad_(), randn(3, 1, 1))
    same(randn(9, 14)[1::2, 3::3].t(), randn(1).expand(4))
    same(randn(0, 3), randn(3))


def test_outputs_alias_as_in_eager():
    def views(x):
        y = x + 1
        return x.t(), y, y[1], x + 1, x.clone()

    comparer(views, exact=True)(randn(3, 4))
    comparer(lambda x: views(x)[1:], exact=True)(randn(3, 4))


def test_as_strided_sees_eagers_storage():
    comparer(lambda x: (x.t() * 2).as_strided((2, 2), (1, 3), 1) + 1, exact=True)(randn(3, 4))


# Writes


def test_writes_come_after_reads_of_the_old_contents():
    def swap(a, b, w):
        doubled, angle = a * 2, a.atan2(w)
        a.copy_(b)
        b.copy_(doubled)
        return angle + a

    comparer(swap)(randn(4, 4), randn(4, 4), randn(4, 4))


def test_overlapping_slices():
    def shift(x):
        x[1:, 1] = x[:-1, 1] + 1
        x[:, :-1] = x[:, 1:].clone()

    comparer(shift, exact=True)(randn(9, 20)[1:, 2:15])


def test_a_result_does_not_share_the_input_it_was_copied_to():
    def keep(x):
        y = x + 1
        x.copy_(y)
        return y

    comparer(keep, exact=True)(randn(5))


def test_a_written_input_is_returned_itself():
    x, y = randn(5), randn(5)
    assert torch.compile(lambda x, y: (y + 1, x.add_(y)), backend="fusel")(x, y)[1] is x
    comparer(lambda x, y: (y.mul_(2), x.add_(y), x[1:]), exact=True)(x, y)


def bytes_allocated(action):
    with torch.profiler.profile(profile_memory=True) as profile:
        action()
    return sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())


@pytest.mark.parametrize("by_tensor", [False, True])
def test_a_cache_is_updated_in_place(by_tensor):
    def attend(cache, new, at, query):
        cache[:, at if by_tensor else slice(at, at + 2)] = new * 2
        return cache @ query

    def arguments(position):
        return (
            cache,
            randn(3, 2, 64),
            torch.arange(position, position + 2) if by_tensor else position,
            randn(64),
        )

    cache, same = randn(3, 200, 64), comparer(attend, dynamic=None)
    for position in range(2, 20, 3):
        same(*arguments(position))
    compiled, args = torch.compile(attend, backend="fusel"), arguments(50)
    compiled(*args)
    assert bytes_allocated(lambda: compiled(*args)) < cache.nbytes / 10


LAYER_WRITES = {
    "slice": lambda cache, layer, x, at: cache[layer, :, 7].copy_(x),
    "tensor": lambda cache, layer, x, at: cache[layer].index_copy_(1, at, x[:, None]),
    "unbound": lambda cache, layer, x, at: cache.unbind()[layer][:, 7].add_(x),
    "transposed": lambda cache, layer, x, at: cache[layer].transpose(0, 1)[7].copy_(x),
    "reshaped": lambda cache, layer, x, at: cache.view(-1, 500, 16)[2 * layer, 7].copy_(x[0]),
}


@pytest.mark.parametrize("way", LAYER_WRITES)
def test_a_layer_of_a_stacked_cache_is_updated_in_place(way):
    def step(cache, x, at):
        for layer in range(len(cache)):
            LAYER_WRITES[way](cache, layer, x, at)
            x = (cache[layer, :, 7] @ x.T).tanh() @ x
        return x

    cache, others = randn(3, 2, 500, 16), (randn(2, 16), torch.tensor([7]))
    comparer(step)(cache, *others)
    compiled = torch.compile(step, backend="fusel", dynamic=False)
    compiled(cache, *others)
    assert bytes_allocated(lambda: compiled(cache, *others)) < cache[0].nbytes / 10


def test_products_read_a_cache_before_its_next_update():
    def step(cache, x):
        for layer in range(len(cache)):
            cache[layer, 7] = x[0]
            x = (x @ cache[layer, :8].T).softmax(1) @ cache[layer, :8]
        return x

    cache, x, compiled = randn(3, 10000, 16), randn(2, 16), torch.compile(step, backend="fusel")
    assert_close(compiled(cache.clone(), x), step(cache.clone(), x))
    assert bytes_allocated(lambda: compiled(cache, x)) < cache[0].nbytes


def test_rows_written_in_a_loop_cost_a_row_each():
    def recur(x, w):
        out = torch.zeros_like(x)
        for i in range(1, len(x)):
            out[i] = torch.tanh(out[i - 1] @ w + x[i])
        return out

    x, w, compiled = randn(12, 50, 4), randn(4, 4), torch.compile(recur, backend="fusel")
    assert_close(compiled(x, w), recur(x, w))
    assert bytes_allocated(lambda: compiled(x, w)) < 4 * x.nbytes


def test_a_running_sum_lets_go_of_its_terms():
    def total(a, b):
        return sum(part.atan2(b) for part in a)

    a, b, compiled = randn(16, 512, 1), randn(256), torch.compile(total, backend="fusel")
    assert_close(compiled(a, b), total(a, b))
    with torch.profiler.profile(profile_memory=True) as profile:
        result = compiled(a, b)
    changes = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    levels = accumulate(event.nbytes() for event in sorted(changes, key=lambda event: event.start_ns()))
    assert result.nbytes < max(levels) <= 6 * result.nbytes


def test_a_large_workspace_is_borrowed_from_torch():
    def lookup(table, ids):
        return table.exp().flip(0).softmax(0)[ids]

    table, ids = randn(5000, 300), torch.randint(5000, (7,))
    compiled = torch.compile(lookup, backend="fusel", options={"disable_passes": "fuse"})
    assert_close(compiled(table, ids), lookup(table, ids))
    assert bytes_allocated(lambda: compiled(table, ids)) > table.nbytes


def test_autograd_notices_a_write():
    w, x = randn(4, grad=True), randn(4)
    loss = (w * x).sum()
    torch.compile(lambda x: x.mul_(2).sum(), backend="fusel", fullgraph=True)(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("foreach", [False, True])
def test_an_optimiser_step_is_fused(foreach, capsys):
    want = [randn(9, 5, grad=True), randn(5, grad=True)]
    got = copy.deepcopy(want)
    eager, optimiser = (torch.optim.AdamW(each, lr=0.05, foreach=foreach) for each in (want, got))
    step = torch.compile(lambda: optimiser.step(), backend="fusel", options={"log": True})
    for _ in range(3):
        for a, b in zip(got, want, strict=True):
            a.grad = b.grad = torch.randn_like(a)
        eager.step()
        step()
    assert_close(got, want)
    log = capsys.readouterr().err
    assert (regions_in(log), left_to_torch(log)) == (1, [])


# Sizes and numbers that change


def test_one_graph_serves_every_size(capsys):
    def pool(x):
        return x.flatten()[1:].sum() / x.shape[0], torch.arange(x.shape[0] * 2) + x.shape[1]

    same = comparer(pool, dynamic=True, log=True)
    for shape in ((2, 3), (5, 4), (64, 9)):
        same(randn(*shape, grad=True))
    assert capsys.readouterr().err.count("forward graph") == 1


def test_python_numbers_change():
    same = comparer(lambda x, scale, shift: x.add(x, alpha=shift) * scale + shift, dynamic=None)
    for scale, shift in ((0.5, 2), (0.1, 3), (-2.0, 7)):
        same(randn(5, grad=True), scale, shift)


# The rest of PyTorch


def test_activation_checkpointing():
    block = nn.Sequential(nn.Linear(6, 6), nn.GELU(), nn.LayerNorm(6))
    comparer(lambda block, x: checkpoint(block, x, use_reentrant=False) + x)(block, randn(4, 6, grad=True))


@pytest.mark.parametrize("function", [lambda x: x.sin() * x, lambda x: x.sin().atan2(x)])
def test_autograd_keeps_its_rules(function):
    compiled, x = (
        torch.compile(lambda x: (function(x), x.argmax(), x.detach() * 2), backend="fusel"),
        randn(4, grad=True),
    )
    y, place, constant = compiled(x)
    assert not (place.requires_grad or constant.requires_grad)
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    assert_close(slope, torch.autograd.grad(function(x).sum(), x)[0])
    with pytest.raises(RuntimeError, match="double backward"):
        slope.sum().backward()
    y.sum().backward()
    with pytest.raises(RuntimeError, match="second time"):
        y.sum().backward()


def test_a_small_graph_is_one_plain_node_of_autograds():
    compiled = torch.compile(lambda x, w: (x.exp(), x.exp().t() @ w), backend="fusel")
    results = compiled(randn(4, 4, grad=True), randn(4, 4, grad=True))
    assert results[0].grad_fn.name() == "FuselBackward"
    alive = weakref.ref(results[0])
    del results
    assert alive() is None


def test_an_activation_is_recomputed_and_not_saved():
    def gate(x):
        return x * (x * 0.5).tanh()

    saved, x = [], randn(6, 8, grad=True)
    compiled = torch.compile(gate, backend="fusel")
    compiled(x)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        compiled(x)
    assert [t.data_ptr() for t in saved] == [x.data_ptr()]


@pytest.mark.parametrize("tail", [lambda y: y, torch.lgamma])
def test_a_gradient_takes_the_memory_of_what_was_saved_unless_that_is_still_held(tail):
    def layer(x, w):
        return tail((x @ w).sin() + 2) + (x @ w.t()).cos() * x

    def gradient(y, **options):
        return torch.autograd.grad(y, x, seed, **options)[0]

    x, w, seed = randn(300, 300, grad=True), randn(300, 300) / 20, randn(300, 300)
    compiled, want = torch.compile(layer, backend="fusel"), gradient(layer(x, w))
    y = compiled(x, w)
    for retain in (True, True, False):
        assert_close(gradient(y, retain_graph=retain), want, atol=1e-4, rtol=1e-4)
    held, addresses = [], []

    def hold(saved):
        held.append((saved.detach().numpy(), saved.clone()))
        return held[-1][0]

    with torch.autograd.graph.saved_tensors_hooks(hold, torch.from_numpy):
        assert_close(gradient(compiled(x, w)), want, atol=1e-4, rtol=1e-4)
    assert all(torch.from_numpy(now).equal(before) for now, before in held)
    by_storage = lambda t: (t.untyped_storage(), 0, t.shape, t.stride()), lambda x: torch.empty(0).set_(*x)
    with torch.autograd.graph.saved_tensors_hooks(*by_storage):
        y = compiled(x, w)
    for retain in (True, False):
        assert_close(gradient(y, retain_graph=retain), want, atol=1e-4, rtol=1e-4)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: addresses.append(t.data_ptr()) or t, lambda t: t):
        y = compiled(x, w)
    assert gradient(y).data_ptr() in addresses


def test_autocast():
    model, x = nn.Sequential(nn.Linear(6, 8), nn.GELU(), nn.Linear(8, 3)), randn(4, 6)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(torch.compile(model, backend="fusel", fullgraph=True)(x), model(x), rtol=0.03, atol=0.03)


def test_torchs_operators_follow_the_modes_that_were_traced():
    def frozen(x, w):
        with torch.no_grad():
            return x.sin().atan2(w)

    def exact(x, w):
        with torch.autocast(x.device.type, enabled=False):
            return x.sin().addbmm(w[None], w[None])

    x, w = randn(4, 4), randn(4, 4)
    assert not torch.compile(frozen, backend="fusel", fullgraph=True)(x, randn(4, 4, grad=True)).requires_grad
    with torch.autocast(x.device.type, torch.bfloat16):
        comparer(exact)(x, w)


def test_a_mode_is_ignored_and_an_unknown_option_is_not():
    assert torch.compile(lambda x: x + 1, backend="fusel", mode="max-autotune")(torch.ones(1)) == 2
    with pytest.raises(Exception, match="max_autotune"):
        torch.compile(lambda x: x + 2, backend="fusel", options={"max_autotune": True})(torch.ones(1))


def test_a_fault_is_raised():
    lookup, table = torch.compile(lambda table, i: table[i] * 2, backend="fusel"), randn(3)
    with pytest.raises(fusel.InvalidError, match="out of range"):
        lookup(table, torch.tensor([3]))
    assert lookup(table, torch.tensor([-3])) == table[0] * 2


THREADS = """
import os, torch
def count(): return len(os.listdir("/proc/self/task"))
function, x = torch.compile(lambda x: x.tanh() + 1, backend="fusel"), torch.empty(1 << 22)
torch.set_num_threads(1)
function(x)
torch.set_num_threads(5)
before = count()
function(x)
during = count()
x.tanh()
print(during - before, count() - during)
"""


def test_it_works_on_torchs_threads_with_no_import_and_no_compiler():
    result = subprocess.run(
        [sys.executable, "-c", THREADS], env=os.environ | {"PATH": ""}, stdout=subprocess.PIPE, check=True
    )
    started_by_fusel, started_by_torch = map(int, result.stdout.split())
    assert (started_by_fusel, started_by_torch) == (4, 0)


def test_the_distributed_example():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", EXAMPLES / "train_distributed.py"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    lines = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    first, *_, last = (float(line.split()[-1]) for line in lines)
    assert last < first / 2
