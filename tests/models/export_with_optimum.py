"""Exports distilgpt2 as Optimum's merged decoder, which has an If around two decoders.

Only Optimum 1 writes that form.
"""

import sys

import old_optimum  # noqa: F401
from optimum.exporters.onnx import main_export

main_export(
    "distilbert/distilgpt2",
    sys.argv[1],
    task="text-generation-with-past",
    legacy=True,
    do_validation=False,
)
