"""Data-parallel training with fusel as the compiler. On one machine:

    torchrun --standalone --nproc-per-node=2 examples/train_distributed.py

On several, give each the usual --nnodes, --node-rank and --master-addr in place of --standalone.
"""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

WIDTH = 64


class Regressor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.norm, self.head = nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 1)

    def forward(self, x: Tensor, target: Tensor) -> Tensor:
        prediction = self.head(self.norm(x + F.gelu(self.hidden(x))))
        return F.mse_loss(prediction.squeeze(-1), target)


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())  # each rank draws its own batches
    model = torch.compile(nn.parallel.DistributedDataParallel(Regressor()), backend="fusel")
    optimiser = torch.optim.SGD(model.parameters(), lr=0.02)
    for step in range(101):
        x = torch.randn(256, WIDTH)
        optimiser.zero_grad()
        loss = model(x, x[:, 0] - x[:, 1].tanh())
        loss.backward()
        optimiser.step()
        if dist.get_rank() == 0 and step % 20 == 0:
            print(f"step {step:3}: loss {loss.item():.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
