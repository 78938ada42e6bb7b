"""What one call costs on a tiny graph, where nothing else takes time. `make bench-calls` runs this."""

from pathlib import Path

import numpy as np
import torch
from harness import print_table, require_vectorised_inductor, warm_seconds

import fusel


def normalise(x: torch.Tensor) -> torch.Tensor:
    return x / (x.sum(-1, keepdim=True) + 1e-20)


def main() -> None:
    require_vectorised_inductor()
    model = fusel.load(Path(__file__).parents[1] / "examples" / "row_normalise.pbtxt")
    feeds, x = {"x": np.ones((2, 4), np.float32)}, torch.ones(2, 4)
    ours, inductor = (torch.compile(normalise, backend=each) for each in ("fusel", "inductor"))
    calls = {
        "Model.run": lambda: model.run(feeds),
        "eager": lambda: normalise(x),
        "fusel torch": lambda: ours(x),
        "Inductor": lambda: inductor(x),
    }
    print_table(
        "µs", calls, {"one call on 2x4 floats": [warm_seconds(call) * 1e6 for call in calls.values()]}
    )


if __name__ == "__main__":
    main()
