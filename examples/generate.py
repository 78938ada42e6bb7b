"""Prints text token by token from a decoder that Optimum exported, such as GPT-2 or SmolLM2.

    python examples/generate.py FOLDER "Once upon a time"

The folder has tokenizer.json, and decoder_model_merged.onnx or model.onnx. Needs `tokenizers`.
"""

import argparse
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import fusel


def generate(model: fusel.Model, prompt: Sequence[int]) -> Iterator[int]:
    """Yields the likeliest next token, for as long as it is asked."""
    cache = {
        name: np.zeros((1, shape[1] or 0, 0, shape[3] or 0), dtype)  # batch, heads, tokens, width
        for name, (dtype, shape) in model.inputs.items()
        if name.startswith("past_key_values.") and shape
    }
    new, seen = list(prompt), 0
    while True:
        feeds = {
            "input_ids": [new],
            "attention_mask": np.ones((1, seen + len(new)), np.int64),
            "position_ids": [list(range(seen, seen + len(new)))],
            "use_cache_branch": [seen > 0],  # a merged file is an If around two decoders
            **cache,
        }
        results = model.run({name: feeds[name] for name in model.inputs})
        cache = {name: results[name.replace("past_key_values", "present")] for name in cache}
        new, seen = [int(results["logits"][0, -1].argmax())], seen + len(new)
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=40, help="the most to generate")
    args = parser.parse_args()

    merged = args.folder / "decoder_model_merged.onnx"
    model = fusel.load(merged if merged.exists() else args.folder / "model.onnx")
    tokenizer = Tokenizer.from_file(str(args.folder / "tokenizer.json"))
    ends = np.ravel(json.loads((args.folder / "config.json").read_text())["eos_token_id"])
    tokens, printed = tokenizer.encode(args.prompt).ids, ""
    for token in itertools.islice(generate(model, tokens), args.tokens):
        if token in ends:
            break
        tokens.append(token)
        text = tokenizer.decode(tokens).rstrip(
            "\N{REPLACEMENT CHARACTER}"
        )  # one character may take several tokens
        print(text[len(printed) :], end="", flush=True)
        printed = text
    print()


if __name__ == "__main__":
    main()
