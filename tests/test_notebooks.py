"""The stored notebooks, their runner, and the progress bar in a real Jupyter kernel.

`make notebooks` runs the notebooks themselves, whose asserts check what their text claims.
"""

import json
import re

import pytest

pytest.importorskip("nbclient")

import nbformat
from nbclient.exceptions import CellTimeoutError

from scripts.notebooks import NOTEBOOKS, execute, main


@pytest.fixture(autouse=True)
def own_jupyter_settings(tmp_path, monkeypatch):
    """A user's own `python3` kernel, which can't start, must not be the one that runs."""
    kernel = tmp_path / "kernels/python3/kernel.json"
    kernel.parent.mkdir(parents=True)
    kernel.write_text(
        json.dumps({"argv": ["false"], "display_name": "Other", "language": "python"})
    )
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))


def notebook_of(*sources):
    return nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_a_notebook_is_stored_as_run_and_free_of_noise(path):
    cells = nbformat.read(path, as_version=4).cells
    code = [cell for cell in cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    outputs = [output for cell in code for output in cell.outputs]
    assert [each for each in outputs if each.get("name") == "stderr" or "traceback" in each] == []
    pictures = [output.get("data", {}).pop("image/png", "") for output in outputs]
    assert 0 < max(map(len, pictures)) < 200_000
    assert not re.search(r"/(home|root|tmp|Users)/|site-packages| at 0x", json.dumps(cells))
    targets = re.findall(r"\]\((?!http)([\w./-]+)", "".join(cell.source for cell in cells))
    assert [target for target in targets if not (path.parent / target).exists()] == []


def test_outputs_are_stored_only_on_request_and_only_if_the_notebook_passed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bad, good = tmp_path / "bad.ipynb", tmp_path / "good.ipynb"
    nbformat.write(notebook_of("print(1)", "1 / 0"), bad)
    nbformat.write(notebook_of("open('litter', 'w').write('abc')"), good)
    before = bad.read_bytes(), good.read_bytes()
    assert main([str(good)]) == 0
    assert good.read_bytes() == before[1]
    assert main(["--store", str(bad), str(good)]) == 1
    assert bad.read_bytes() == before[0]
    assert nbformat.read(good, as_version=4).cells[0].outputs[0].data["text/plain"] == "3"
    assert not (tmp_path / "litter").exists()


def test_a_notebook_that_overruns_is_stopped():
    with pytest.raises(CellTimeoutError):
        execute(notebook_of("import time; time.sleep(600)"), seconds=0)


def test_a_long_fit_updates_one_output_without_widgets():
    set_up = """
import sys, numpy as np, gpuboost as gb
from gpuboost.training import progress
sys.modules["ipywidgets"] = None
data = gb.DMatrix(np.arange(100.0)[:, None], np.arange(100.0))
"""
    fit = 'gb.train({"device": "cpu"}, data, 5, [(data, "<b>valid")]);'
    fits = (f"progress.QUIET_SECONDS = {quiet}\n{fit}" for quiet in (1e9, 0))
    execute(notebook := notebook_of(set_up, *fits))
    _, short, long = notebook.cells
    assert short.outputs == []
    (bar,) = long.outputs
    assert re.search(r"5/5 .*&lt;b&gt;valid-rmse \d.*took", bar.data["text/html"])
