"""The docs' samples run, and their tables follow the code. Run this module to renew the tables."""

import re
from pathlib import Path

import pytest

from gpuboost.metrics import METRICS
from gpuboost.objectives import OBJECTIVES
from gpuboost.params import PARAMETERS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PARAMETERS_PAGE = ROOT / "docs" / "parameters.md"


def samples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)


def with_current_table(text):
    rows = ["| Name | Default | Values | Meaning |", "|---|---|---|---|"]
    for each in PARAMETERS:
        names = ", ".join(f"`{name}`" for name in (each.name, *each.aliases))
        default = "" if each.default is None else f"`{each.default}`"
        rows.append(f"| {names} | {default} | {each.values.description} | {each.description} |")
    table = "\n\n" + "\n".join(rows) + "\n\n"
    return re.sub(r"(?<=-->).*(?=<!-- End)", lambda _: table, text, count=1, flags=re.S)


@pytest.mark.parametrize("page", list(filter(samples, PAGES)), ids=lambda page: page.name)
def test_samples_run_and_print(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(samples(page)), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_parameters_page_is_current():
    text = PARAMETERS_PAGE.read_text("utf-8")
    assert text == with_current_table(text)
    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in (*OBJECTIVES, *METRICS) if f"`{name}`" not in text] == []


if __name__ == "__main__":
    PARAMETERS_PAGE.write_text(with_current_table(PARAMETERS_PAGE.read_text("utf-8")), "utf-8")
