"""Well-known architectures with seeded random weights, exported by PyTorch. Each function writes one file."""

import logging
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from onnx_model_cases import (
    CACHE_NAMES,
    CACHED_HEADS,
    CASES,
    HEAD_WIDTH,
    HEADS,
    HIDDEN,
    LAYERS,
    VOCABULARY,
    WIDTH,
)
from torch import Tensor, nn


class FirstResult(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Any:
        return self.model(x)[0]


def export(model_class: Any, config: Any, shape: tuple[int, ...], path: Path) -> None:
    torch.manual_seed(0)
    model, example = FirstResult(model_class(config)), torch.randn(shape)
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = None
    with torch.no_grad():
        if norms:  # they learn true statistics, or the activations would fade to nothing
            model(example)
        torch.onnx.export(model.eval(), (example,), path, input_names=["x"], opset_version=17, dynamo=False)


def resnet50(path: Path) -> None:
    config = transformers.ResNetConfig(num_labels=1000)
    export(transformers.ResNetForImageClassification, config, (1, 3, 224, 224), path)


def mobilenet_v2(path: Path) -> None:
    config = transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
    export(transformers.MobileNetV2ForImageClassification, config, (1, 3, 224, 224), path)


def vit_small(path: Path) -> None:
    config = transformers.ViTConfig(
        hidden_size=384, num_attention_heads=6, intermediate_size=1536, num_labels=1000
    )
    export(transformers.ViTForImageClassification, config, (1, 3, 224, 224), path)


def whisper_encoder(path: Path) -> None:
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    export(WhisperEncoder, transformers.WhisperConfig(), (1, 80, 3000), path)


def rms_norm(x: Tensor, scale: Tensor) -> Tensor:
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * scale


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    low, high = x[..., : HEAD_WIDTH // 2], x[..., HEAD_WIDTH // 2 :]
    return x * angles.cos() + torch.cat([-high, low], -1) * angles.sin()


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        cached = CACHED_HEADS * HEAD_WIDTH
        self.scales = nn.ParameterList(torch.rand(WIDTH) + 0.5 for _ in range(2))
        self.into_heads = nn.ModuleList(
            nn.Linear(WIDTH, size, bias=False) for size in (WIDTH, cached, cached)
        )
        self.gate, self.up = (nn.Linear(WIDTH, HIDDEN, bias=False) for _ in range(2))
        self.mix, self.down = (nn.Linear(size, WIDTH, bias=False) for size in (WIDTH, HIDDEN))

    def forward(self, x: Tensor, angles: Tensor, mask: Tensor, keys: Tensor, values: Tensor) -> Any:
        normal = rms_norm(x, self.scales[0])
        query, key, value = (
            linear(normal).reshape(1, -1, linear.out_features // HEAD_WIDTH, HEAD_WIDTH).transpose(1, 2)
            for linear in self.into_heads
        )
        keys, values = torch.cat([keys, rotate(key, angles)], 2), torch.cat([values, value], 2)
        shared_keys, shared_values = (
            each[:, :, None].expand(-1, -1, HEADS // CACHED_HEADS, -1, -1).reshape(1, HEADS, -1, HEAD_WIDTH)
            for each in (keys, values)
        )
        scores = rotate(query, angles) @ shared_keys.transpose(2, 3) * HEAD_WIDTH**-0.5 + mask
        x = x + self.mix((scores.softmax(-1) @ shared_values).transpose(1, 2).reshape(1, -1, WIDTH))
        normal = rms_norm(x, self.scales[1])
        return x + self.down(F.silu(self.gate(normal)) * self.up(normal)), keys, values


class Decoder(nn.Module):
    """Llama's design, with a cache that goes in and comes out longer."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.head = nn.Embedding(VOCABULARY, WIDTH), nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.scale = nn.Parameter(torch.rand(WIDTH) + 0.5)
        self.frequencies = (1e4 ** -(torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)).repeat(2)

    def forward(self, tokens: Tensor, positions: Tensor, *cache: Tensor) -> Any:
        x, angles, longer = self.embedding(tokens), positions[:, None].float() * self.frequencies, []
        seen = torch.arange(cache[0].shape[2] + tokens.shape[1])
        mask = torch.where(seen <= positions[:, None], 0.0, -1e30)
        for layer, keys, values in zip(self.layers, cache[::2], cache[1::2], strict=True):
            x, *pair = layer(x, angles, mask, keys, values)
            longer += pair
        return self.head(rms_norm(x[:, -1:], self.scale)), *longer


def decoder(path: Path) -> None:
    torch.manual_seed(0)
    cache = [torch.zeros(1, CACHED_HEADS, 3, HEAD_WIDTH) for _ in CACHE_NAMES]
    axes = {"tokens": {1: "new"}, "positions": {0: "new"}} | {name: {2: "past"} for name in CACHE_NAMES}
    example = (torch.zeros(1, 2, dtype=torch.int64), torch.tensor([3, 4]), *cache)
    torch.onnx.export(
        Decoder().eval(),
        example,
        path,
        input_names=list(axes),
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )


def decoder_int4(path: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    logging.disable(logging.INFO)
    quantiser = MatMulNBitsQuantizer(
        str(CASES["decoder"].file()), block_size=32, is_symmetric=True, accuracy_level=4
    )
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))
