"""Small configurations of Hugging Face models give eager's outputs and learn as they do eagerly."""

import copy

import pytest
import torch
import transformers
from torch.testing import assert_close

STEPS = 10


def bert():
    config = transformers.BertConfig(
        vocab_size=99, hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64
    )
    tokens = torch.randint(0, 99, (3, 12))
    mask = (torch.arange(12) < torch.tensor([[12], [7], [9]])).long()
    return transformers.BertForMaskedLM(config), {
        "input_ids": tokens,
        "attention_mask": mask,
        "labels": tokens,
    }


def gpt2():
    config = transformers.GPT2Config(
        vocab_size=99, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0, use_cache=False
    )
    tokens = torch.randint(0, 99, (3, 12))
    return transformers.GPT2LMHeadModel(config), {"input_ids": tokens, "labels": tokens}


def resnet():
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[1, 1], embedding_size=8, hidden_sizes=[8, 16], num_labels=5
    )
    batch = {"pixel_values": torch.randn(4, 3, 32, 32), "labels": torch.randint(0, 5, (4,))}
    return transformers.ResNetForImageClassification(config), batch


def losses(model, batch):
    torch.manual_seed(1)  # for dropout
    optimiser, curve = torch.optim.SGD(model.parameters(), lr=0.05), []
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss = model(**batch).loss
        loss.backward()
        optimiser.step()
        curve.append(loss.item())
    return curve


@pytest.mark.parametrize("make", [bert, gpt2, resnet])
def test_like_eager(make, capsys):
    eager, batch = make()
    compiled = torch.compile(copy.deepcopy(eager), backend="fusel", options={"log": True})
    want = losses(eager.train(), batch)
    assert want[-1] < want[0]
    assert_close(losses(compiled.train(), batch), want, rtol=1e-4, atol=1e-4)
    with torch.no_grad():
        assert_close(compiled.eval()(**batch).logits, eager.eval()(**batch).logits, rtol=1e-3, atol=1e-3)
    log = capsys.readouterr().err
    assert all(f"{role} graph\n  " in log for role in ("forward", "backward", "inference"))
