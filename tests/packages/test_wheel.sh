#!/bin/bash
# Installs the Python package outside the checkout, in each way that pip offers, and uses it as a user would.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$checkout"/examples/{row_normalise.pbtxt,rows.npy} .
unset PYTHONPATH

for source in "$checkout"/dist/fusel-*.whl "$checkout"/dist/fusel-*.tar.gz "git+file://$checkout"; do
    python3 -m venv --clear env
    env/bin/pip install --quiet "$source"
    [[ $(env/bin/fusel run row_normalise.pbtxt --input x=rows.npy) == *"0.125, 0.125, 0.25, 0.5"* ]]
    env/bin/python - <<'PYTHON'
from importlib import metadata, resources

import fusel

assert fusel.load("row_normalise.pbtxt").run({"x": [[1, 3]]})["y"].tolist() == [[0.25, 0.75]]
assert fusel.__version__ == metadata.version("fusel")
assert metadata.entry_points(group="torch_dynamo_backends").names == {"fusel"}
for name in ("py.typed", "_native.pyi", "torch/__init__.py"):
    assert resources.files("fusel").joinpath(name).is_file(), name
PYTHON
    echo "installed and ran: $source"
done
