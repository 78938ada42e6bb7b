"""The ONNX models to time, and the work that each is given."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import cached

Run = Callable[[dict[str, Any]], list[Any]]  # from the feeds to all outputs, in their order
Work = Callable[[Run], Any]  # gives the array to check

# The decoder has the layers of SmolLM2-135M, but fewer of them, and a smaller vocabulary.
LAYERS, WIDTH, HIDDEN, HEADS, CACHED_HEADS, HEAD_WIDTH, VOCABULARY = 12, 576, 1536, 9, 3, 64, 16384
CACHE_NAMES = [f"{kind}{layer}" for layer in range(LAYERS) for kind in ("keys", "values")]


class Case(NamedTuple):
    title: str
    file: Callable[[], Path]
    make_work: Callable[[], Work]
    tolerance: float = 1e-3


def downloaded(repository: str, name: str) -> Callable[[], Path]:
    def write(path: Path) -> None:
        from huggingface_hub import hf_hub_download

        path.write_bytes(Path(hf_hub_download(repository, name)).read_bytes())

    return partial(cached, f"{repository}/{name}".replace("/", "-"), write)


def exported(name: str) -> Callable[[], Path]:
    def write(path: Path) -> None:
        import onnx_model_exports

        getattr(onnx_model_exports, name)(path)

    return partial(cached, f"{name}.onnx", write)


def one_run(feeds: dict[str, Any]) -> Work:
    return lambda run: run(feeds)[0]


def sentences(batch: int, length: int) -> Work:
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    return one_run(
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    )


def signal(*shape: int) -> Work:
    return one_run({"x": np.random.default_rng(0).standard_normal(shape, np.float32)})


def phonemes(count: int) -> Work:
    ids = np.random.default_rng(0).integers(14, 60, (1, count))
    no_noise = np.float32([0, 1, 0])
    return one_run({"input": ids, "input_lengths": np.array([count]), "scales": no_noise})


def decode(prompt: int, more: int) -> Work:
    """The tokens are fixed, so that a near tie cannot part the contenders."""
    tokens = np.random.default_rng(0).integers(0, VOCABULARY, (1, prompt + more))

    def work(run: Run) -> Any:
        cache = [np.zeros((1, CACHED_HEADS, 0, HEAD_WIDTH), np.float32)] * len(CACHE_NAMES)
        for positions in np.split(np.arange(prompt + more), range(prompt, prompt + more)):
            feeds = {"tokens": tokens[:, positions], "positions": positions}
            logits, *cache = run(feeds | dict(zip(CACHE_NAMES, cache, strict=True)))
        return logits

    return work


minilm = partial(downloaded, "Xenova/all-MiniLM-L6-v2")
picture = partial(signal, 1, 3, 224, 224)

CASES = {
    "minilm-short": Case("MiniLM, 1x32 tokens", minilm("onnx/model.onnx"), partial(sentences, 1, 32)),
    "minilm": Case("MiniLM, 8x128 tokens", minilm("onnx/model.onnx"), partial(sentences, 8, 128)),
    # It quantises its activations as it runs, so a last bit can move one by a whole step.
    "minilm-int8": Case(
        "MiniLM int8, 8x128 tokens", minilm("onnx/model_quantized.onnx"), partial(sentences, 8, 128), 0.15
    ),
    "resnet": Case("ResNet-50", exported("resnet50"), picture),
    "mobilenet": Case("MobileNetV2", exported("mobilenet_v2"), picture),
    "vit": Case("ViT-S/16", exported("vit_small"), picture),
    "whisper": Case(
        "Whisper tiny's encoder, 30 s", exported("whisper_encoder"), partial(signal, 1, 80, 3000)
    ),
    "piper": Case(
        "Piper speech, 60 phonemes",
        downloaded("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        partial(phonemes, 60),
    ),
    "decoder": Case("decoder, 16 + 16 tokens", exported("decoder"), partial(decode, 16, 16)),
    # ONNX Runtime is let round the activations to int8, which is its fast way.
    "decoder-int4": Case(
        "decoder int4, 16 + 16 tokens", exported("decoder_int4"), partial(decode, 16, 16), 0.05
    ),
}
