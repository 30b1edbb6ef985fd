import functools
import re
from pathlib import Path

import pytest

import ganjax
from ganjax import catalog

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("ganjax/**/README.md")]


@pytest.mark.parametrize("page", ["upscaling", "weights", "architecture", "data", "distaug"])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ganjax, "recipe", functools.partial(catalog.recipe, batch_size=4), raising=False)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {"__name__": "__main__"})


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https:)([^)#]+)[^)]*\)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
