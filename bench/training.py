"""Training steps with fusel beside PyTorch's own backends. `make bench-models` runs this.

A step is the forward pass, the backward pass and Adam, all compiled. "First step" is the wait for the first
forward and backward pass, with empty caches. Every backend's losses are checked against eager's.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from harness import (
    in_fresh_process,
    memory_mebibytes,
    print_row,
    require_vectorised_inductor,
    seconds,
    warm_seconds,
)
from torch import Tensor, nn

BACKENDS = ["eager", "aot_eager", "inductor", "fusel"]
CHECKED_STEPS = 5
Task = tuple[nn.Module, tuple[Tensor, ...]]  # a model that gives its loss, and a batch


class LanguageModel(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        from transformers import GPT2Config, GPT2LMHeadModel

        super().__init__()
        no_dropout: dict[str, Any] = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
        sizes: dict[str, Any] = {"vocab_size": vocabulary, "n_embd": 256, "n_layer": 4, "n_head": 4}
        self.gpt2 = GPT2LMHeadModel(GPT2Config(bos_token_id=0, eos_token_id=0, **sizes, **no_dropout))
        self.gpt2.loss_type = "ForCausalLM"

    def forward(self, tokens: Tensor) -> Any:
        return self.gpt2(tokens, labels=tokens, use_cache=False).loss


class DeepFM(nn.Module):
    """A factorisation machine and a small network over the same embeddings."""

    def __init__(self, ids: int, fields: int, dense: int, width: int) -> None:
        super().__init__()
        self.weights, self.factors = nn.Embedding(ids, 1), nn.Embedding(ids, width)
        for table in (self.weights, self.factors):
            nn.init.normal_(table.weight, std=0.05)
        self.deep = nn.Sequential(
            *(nn.Linear(fields * width + dense, 128), nn.BatchNorm1d(128), nn.ReLU()),
            *(nn.Linear(128, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, 1)),
        )

    def forward(self, ids: Tensor, dense: Tensor, clicked: Tensor) -> Tensor:
        factors = self.factors(ids)
        pairs = 0.5 * (factors.sum(1).square() - factors.square().sum(1)).sum(-1)
        deep = self.deep(torch.cat([factors.flatten(1), dense.log1p()], -1)).squeeze(-1)
        return F.binary_cross_entropy_with_logits(self.weights(ids).sum((1, 2)) + pairs + deep, clicked)


def gpt2() -> Task:
    return LanguageModel(2000), (torch.randint(2000, (8, 128)),)


def deepfm() -> Task:
    batch = torch.randint(100_000, (4096, 26)), torch.rand(4096, 13), torch.rand(4096).round()
    return DeepFM(100_000, 26, 13, 16), batch


TASKS: dict[str, Callable[[], Task]] = {"gpt2": gpt2, "deepfm": deepfm}


def measure(task: str, backend: str, timed: bool) -> tuple[dict[str, float], list[float]]:
    """The times, or else the memory; and the first losses."""
    torch.manual_seed(0)
    model, batch = TASKS[task]()
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)
    forward, update = model, lambda: optimiser.step()
    if backend != "eager":
        forward, update = (torch.compile(each, backend=backend) for each in (forward, update))
    losses: list[float] = []

    def differentiate() -> None:
        optimiser.zero_grad()
        loss = forward(*batch)
        loss.backward()
        losses.append(loss.item())

    def step() -> None:
        differentiate()
        update()

    figures = {"first step, s": seconds(differentiate), "first update, s": seconds(update)}
    if backend == "inductor":
        require_vectorised_inductor()
    seconds(step, CHECKED_STEPS)
    if not timed:
        return {"peak memory, MiB": memory_mebibytes("VmHWM")}, losses[:CHECKED_STEPS]
    figures["warm step, ms"] = warm_seconds(step, rounds=15) * 1e3
    time.sleep(0.5)
    busy = time.process_time()
    time.sleep(0.5)
    figures["CPU while idle, %"] = (time.process_time() - busy) / 0.5 * 100
    return figures, losses[:CHECKED_STEPS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    arguments = parser.parse_args()

    for task in arguments.tasks:
        _, expected = in_fresh_process(measure, task, "eager", False, keep_memory=False)
        columns = []
        for backend in arguments.backends:
            times, losses = in_fresh_process(measure, task, backend, True)
            torch.testing.assert_close(losses, expected, rtol=1e-3, atol=1e-3)
            # Memory that is kept for the sake of timing would hide the true peak.
            memory, _ = in_fresh_process(measure, task, backend, False, keep_memory=False)
            columns.append(times | memory)
        print_row(f"{task}, {torch.get_num_threads()} threads", arguments.backends)
        for figure in columns[0]:
            print_row(figure, (column[figure] for column in columns))
        print()


if __name__ == "__main__":
    main()
