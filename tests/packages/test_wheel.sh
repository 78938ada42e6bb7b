#!/bin/bash
# Installs the Python package outside the checkout, in each way that pip offers, and uses it as a user would.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$checkout"/examples/{row_normalise.pbtxt,rows.npy} .
unset PYTHONPATH

# install_and_run PYTHON SOURCE
install_and_run() {
    "$1" -m venv --clear env
    env/bin/pip install --quiet --no-compile "$2"
    [[ $(env/bin/fusel run row_normalise.pbtxt --input x=rows.npy) == *"0.125, 0.125, 0.25, 0.5"* ]]
    env/bin/python - <<'PYTHON'
import pickle
from importlib import metadata, resources

import fusel

model = pickle.loads(pickle.dumps(fusel.load("row_normalise.pbtxt")))
assert fusel.get_available_providers() == ["CPUExecutionProvider"]
assert model.run({"x": [[1, 3]]})["y"].tolist() == [[0.25, 0.75]]
assert fusel.__version__ == metadata.version("fusel")
assert metadata.entry_points(group="torch_dynamo_backends").names == {"fusel"}
for name in ("py.typed", "_native.pyi", "torch/__init__.py"):
    assert resources.files("fusel").joinpath(name).is_file(), name
PYTHON
    echo "installed and ran on $("$1" --version): $2"
}

# PYTHONS may list more interpreters for the one wheel.
for python in python3 ${PYTHONS:-}; do
    install_and_run "$python" "$checkout"/dist/fusel-*-cp310-abi3-manylinux*.whl
done
install_and_run python3 "$checkout"/dist/fusel-*.tar.gz
install_and_run python3 "git+file://$checkout"
