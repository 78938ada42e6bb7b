"""Programs from torch.export, as models of their own."""

import io

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from compiled import randn
from torch import nn
from torch.export import Dim, export
from torch.testing import assert_close

import fusel


class Function(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward


def run(model, **feeds):
    results = model.run({name: np.asarray(value) for name, value in feeds.items()})
    return {name: torch.from_numpy(value) for name, value in results.items()}


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ELU(), nn.MaxPool2d(2))
        self.mixer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        nn.init.uniform_(self.features[1].running_mean)

    def forward(self, image, keep, doubled=False):
        x = F.interpolate(self.features(image), scale_factor=2, mode="bilinear")
        scores = self.mixer(x.flatten(2).mT).mean(1).masked_fill(~keep, -9) * (1 + doubled)
        return {"scores": scores, "best": scores.argmax(1)}


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_model_runs_with_no_operator_of_torch(dynamic):
    module, keep = Classifier().eval(), torch.arange(8) != 2
    shapes = ({0: Dim("batch"), 2: Dim.DYNAMIC}, None, None) if dynamic else None
    model = fusel.load(export(module, (randn(2, 3, 12, 8), keep, True), dynamic_shapes=shapes))
    assert model.inputs["image"] == ("float32", (None, 3, None, 8) if dynamic else (2, 3, 12, 8))
    assert list(model.inputs) == ["image", "keep"]
    for image in [randn(2, 3, 12, 8), *[randn(3, 3, 15, 8)] * dynamic]:
        feeds = {"image": image.numpy(), "keep": keep.numpy()}
        with torch.profiler.profile() as profile:
            model.run(feeds)
        assert not profile.events()
        assert_close(run(model, **feeds), {f"output_{k}": v for k, v in module(image, keep, True).items()})


def test_a_buffer_that_is_written_is_a_variable():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", torch.ones(4, 2))
            self.register_buffer("count", torch.tensor([0]), persistent=False)

        def forward(self, x):
            before = self.rows.sum(0)
            self.rows.index_copy_(0, self.count, x[None])
            self.count.add_(1)
            x.mul_(2)
            return before, self.rows * self.count

    module = Counter()
    model = fusel.load(export(module, (randn(2),)))
    for x in randn(3, 2):
        got = run(model, x=x)
        assert_close(list(got.values()), [*module(x), x])
    assert list(got) == ["output_0", "output_1", "new_x"]
    assert model.variables["count"] == 3


@pytest.mark.parametrize("from_file", [False, True])
def test_what_export_assumed_of_the_sizes_is_checked(from_file):
    def halves(x, y):
        return x.view(2, -1).sum(0) * x.shape[0] ** 0.5 + (1 if y.shape[0] % 3 == 0 else 2), y + 1

    shapes = {0: Dim.DYNAMIC(max=16) if from_file else 2 * Dim("half", max=8)}, {0: Dim.DYNAMIC}
    program = export(Function(halves), (randn(6), randn(6)), dynamic_shapes=shapes)
    if from_file:
        torch.export.save(program, stored := io.BytesIO())
        program = torch.export.load(stored)
    model = fusel.load(program)
    x, y = randn(10), randn(9)
    assert_close(tuple(run(model, x=x, y=y).values()), halves(x, y))
    with pytest.raises(fusel.InvalidError, match="axis 0 of x must be at most 16"):
        run(model, x=randn(18), y=y)
    with pytest.raises(fusel.InvalidError, match=r"must hold that .* % 3"):
        run(model, x=x, y=randn(4))


def test_a_result_keeps_clear_of_an_inputs_name():
    model = fusel.load(export(Function(lambda output, target: output - target), (randn(3), randn(3))))
    assert (list(model.inputs), list(model.outputs)) == (["output", "target"], ["output_"])


def test_the_operators_that_fusel_lacks_are_named():
    program = export(Function(lambda x: (x.inverse().cummax(0)[0] + 1, x.nonzero())), (randn(3, 3),))
    with pytest.raises(fusel.UnsupportedError, match=r"linalg_inv_ex.*cummax.*nonzero"):
        fusel.load(program)


@pytest.mark.parametrize("forward", [lambda x: x.squeeze(0).softmax(0), lambda x: (x * 2).squeeze()])
def test_an_open_size_of_1_is_not_left_unsqueezed(forward):
    model = fusel.load(export(Function(forward), (randn(4, 3),), dynamic_shapes=({0: Dim("rows", min=1)},)))
    x = randn(2, 3)
    assert_close(run(model, x=x)["output"], forward(x))
    with pytest.raises(fusel.InvalidError, match="squeezed"):
        run(model, x=x[:1])
