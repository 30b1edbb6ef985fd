"""The form of the manual and the notebooks. tests/user runs their examples."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("ganjax/**/README.md")]


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
            slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in slugs, f"{page.name} links to {target}#{anchor}"


def test_the_scripts_that_pages_name_exist():
    for page in PAGES:
        for script in re.findall(r"experiments/[\w/]+\.(?:py|sh)", page.read_text()):
            assert (ROOT / script).exists(), f"{page.name} names {script}"


def test_notebooks_have_no_outputs_and_the_new_method_is_short():
    cells = [cell for path in ROOT.glob("colab/*.ipynb") for cell in json.loads(path.read_text())["cells"]]
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)
    (method,) = (cell for cell in cells if "method" in cell["metadata"].get("tags", ()))
    assert len(method["source"]) < 60
