"""examples/score_parquet.py on a local cluster of Ray."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "score_parquet.py"
ROWS, WIDTH = 1_000_000, 8
RANKER = f"""<ir_version: 10, opset_import: ["": 18]>
    ranker (int64[n] item, float[n, {WIDTH}] features) => (float[n] score) {{
        bias = Gather(biases, item)  sum = MatMul(features, weights)
        logit = Add(sum, bias)  score = Sigmoid(logit)
    }}"""

# The model's files are gone before an actor starts.
ON_A_LOCAL_CLUSTER = """
import runpy, shutil, sys
import fusel, ray

def load_and_remove(*arguments, load=fusel.load, **options):
    model = load(*arguments, **options)
    shutil.rmtree("ranker")
    return model

fusel.load = load_and_remove
ray.init("local", num_cpus=3, include_dashboard=False, object_store_memory=1 << 29)
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def keeping_to_loopback(home):
    """Without a cluster's file at home, Ray asks the clouds' metadata servers where it is, even with its
    usage statistics off. Without clusters of several machines, it listens on loopback alone."""
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    return os.environ | settings | {"HOME": str(home), "RAY_TMPDIR": str(home)}


def test_each_row_is_scored_once(tmp_path):
    random = np.random.default_rng(0)
    biases, weights, features = (
        random.standard_normal(shape, np.float32) for shape in (500, WIDTH, (ROWS, WIDTH))
    )
    items = random.integers(0, len(biases), ROWS)
    lists = pa.ListArray.from_arrays(np.arange(0, features.size + 1, WIDTH), features.ravel())
    table = pa.table({"row": np.arange(ROWS), "item": items, "features": lists})
    pq.write_table(table, tmp_path / "table.parquet", row_group_size=ROWS // 8)
    model = onnx.parser.parse_model(RANKER)
    for name, value in {"biases": biases, "weights": weights}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    (tmp_path / "ranker").mkdir()
    onnx.save(model, tmp_path / "ranker" / "model.onnx", save_as_external_data=True)

    arguments = [
        EXAMPLE,
        "ranker/model.onnx",
        tmp_path / "table.parquet",
        tmp_path / "scored",
        "--actors",
        "2",
    ]
    with tempfile.TemporaryDirectory() as home:  # short, since it holds sockets
        command = [sys.executable, "-c", ON_A_LOCAL_CLUSTER, *arguments]
        subprocess.run(command, cwd=tmp_path, env=keeping_to_loopback(Path(home)), check=True)

    scored = pq.read_table(tmp_path / "scored").sort_by("row")
    np.testing.assert_array_equal(scored["row"], np.arange(ROWS))
    np.testing.assert_allclose(
        scored["score"], 1 / (1 + np.exp(-features @ weights - biases[items])), atol=1e-5
    )
