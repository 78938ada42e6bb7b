"""The manual's Python examples run as they are written, and all that it points to exists."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.parametrize(
    ("page", "results"),
    [
        ("README.md", ["[[0.25 0.75]]", "tensor([[0.2500, 0.7500]])"]),
        ("docs/python.md", ["TensorType(dtype='float32', shape=(None, None))", "[0.25 0.25 0.25 0.25]"]),
        ("docs/pytorch.md", ["backward graph"]),
    ],
)
def test_the_examples_run(page, results, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    for example in re.findall(r"```python\n(.*?)```", Path(page).read_text(), re.DOTALL):
        exec(example, {})
    printed = "".join(capsys.readouterr())
    assert [result for result in results if result not in printed] == []


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)]+)\)", page.read_text())
    assert [link for link in links if not leads_somewhere(page, link)] == []


@each_page
def test_named_source_files_exist(page):
    """A path may leave out its first folders, as `graph/graph.h` does."""
    folders = ["bench", "cmake", "examples", "include", "python", "src", "tests"]
    files = [str(file) for folder in folders for file in (ROOT / folder).rglob("*.*")]
    named = re.findall(r"`(\w+/[\w/]+\.(?:c|h|py|cmake|txt))`", page.read_text())
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def test_make_help_lists_each_target_that_is_named():
    listing = subprocess.check_output(["make", "help"], cwd=ROOT, text=True)
    manual = "".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"(?:`|    |sudo )make ([\w-]+)", manual))
    assert named - {line.split()[0] for line in listing.splitlines()} == {"help"}
