"""Training steps with fusel beside PyTorch's own backends. `make bench-training` runs this.

A step is the forward pass, the backward pass and Adam, all compiled. The first includes the compiling, with
empty caches. Every backend's losses are checked against eager's.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from harness import (
    THREADS,
    check,
    in_fresh_process,
    memory_mebibytes,
    parser_for,
    print_comparison,
    print_heading,
    require_vectorised_inductor,
    seconds,
    warm_seconds,
)
from torch import Tensor, nn

BACKENDS = {"eager": None, "Inductor": "inductor", "fusel": "fusel"}
FIGURES = ["warm step, ms", "first step, s", "peak memory, MiB"]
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


TASKS: dict[str, tuple[str, Callable[[], Task]]] = {
    "gpt2": ("GPT-2, 4 layers of 256, 8x128 tokens", gpt2),
    "deepfm": ("DeepFM, 26 fields, 4,096 rows", deepfm),
}


def measure(contender: str, task: str) -> tuple[list[float], list[float]]:
    """The figures, and the first losses."""
    torch.manual_seed(0)
    torch.set_num_threads(THREADS)
    model, batch = TASKS[task][1]()
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)
    forward, update = model, lambda: optimiser.step()
    if backend := BACKENDS[contender]:
        forward, update = (torch.compile(each, backend=backend) for each in (forward, update))
    losses: list[float] = []

    def step() -> None:
        optimiser.zero_grad()
        loss = forward(*batch)
        loss.backward()
        update()
        losses.append(loss.item())

    first = seconds(step)
    if backend == "inductor":
        require_vectorised_inductor()
    seconds(step, CHECKED_STEPS - 1)
    return [warm_seconds(step, total=2) * 1e3, first, memory_mebibytes("VmHWM")], losses[:CHECKED_STEPS]


def main() -> None:
    arguments = parser_for(__doc__, TASKS, list(BACKENDS)[1:], usual=["Inductor", "fusel"]).parse_args()
    print_heading("Training steps", "torch")
    tables: dict[str, dict[str, dict[str, float]]] = {figure: {} for figure in FIGURES}
    for task in arguments.cases:
        losses = {}
        for contender in ["eager", *arguments.contenders]:
            figures, losses[contender] = in_fresh_process(measure, contender, task)
            check(f"{contender}: {task}", [losses[contender]], [losses["eager"]])
            for table, figure in zip(tables.values(), figures, strict=True):
                table.setdefault(TASKS[task][0], {})[contender] = figure
    for figure, table in tables.items():
        print_comparison(figure, table)


if __name__ == "__main__":
    main()
