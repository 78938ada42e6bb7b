"""Scores a Parquet table of any size with Ray Data, and writes it with the model's outputs as more columns.

    python examples/score_parquet.py MODEL TABLE OUTPUT_FOLDER --actors 8

The table has a column for each of the model's inputs. Only this machine needs the model's files: each actor
gets the model as a pickle. Needs `ray[data]`, which finds a cluster by RAY_ADDRESS or else starts one.
"""

import argparse
from typing import Any

import pyarrow as pa
import ray

import fusel


class Scorer:
    """Ray makes one in each actor, and calls it with one batch of rows after another."""

    def __init__(self, model: fusel.Model) -> None:
        self.model = model

    def __call__(self, batch: pa.Table) -> pa.Table:
        feeds = {name: as_tensor(batch[name].combine_chunks()) for name in self.model.inputs}
        for name, result in self.model.run(feeds).items():
            batch = batch.append_column(name, as_column(result))
        return batch


def as_tensor(column: pa.Array) -> Any:
    """Lists, which must all be equally long, become a further axis."""
    if column.null_count:
        raise ValueError("a column that the model reads has missing values")
    if not hasattr(column.type, "value_type") or pa.types.is_dictionary(column.type):
        return column.to_numpy(zero_copy_only=False)
    rows = column.cast(pa.list_(column.type.value_type, len(column[0])))
    elements = as_tensor(rows.flatten())
    return elements.reshape(len(rows), -1, *elements.shape[1:])


def as_column(tensor: Any) -> pa.Array:
    if tensor.ndim == 1:
        return pa.array(tensor)
    return pa.FixedSizeListArray.from_arrays(
        as_column(tensor.reshape(-1, *tensor.shape[2:])), tensor.shape[1]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("table")
    parser.add_argument("output")
    parser.add_argument("--actors", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1, help="for each actor")
    parser.add_argument("--batch-size", type=int, default=4096)
    args = parser.parse_args()

    model = fusel.load(args.model, threads=args.threads)
    scored = ray.data.read_parquet(args.table).map_batches(
        Scorer,
        fn_constructor_args=(model,),
        compute=ray.data.ActorPoolStrategy(size=args.actors),
        num_cpus=args.threads,
        batch_format="pyarrow",
        batch_size=args.batch_size,
    )
    scored.write_parquet(args.output)


if __name__ == "__main__":
    main()
