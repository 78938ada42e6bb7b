"""The manual's Python examples run as they are written."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_examples_run(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    for example in re.findall(r"```python\n(.*?)```", Path("docs/python.md").read_text(), re.DOTALL):
        exec(example, {})
    printed = capsys.readouterr()
    assert "TensorType(dtype='float32', shape=(None, None))" in printed.out
    assert "[0.25 0.25 0.25 0.25]" in printed.out
    assert "fusel: backward graph" in printed.err
