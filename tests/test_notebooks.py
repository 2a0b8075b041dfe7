"""Runs the notebooks, and the progress bar, in a real Jupyter kernel."""

import json
import re
import sys
from pathlib import Path

import pytest

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"


@pytest.fixture
def execute(tmp_path, monkeypatch):
    """Runs a notebook on this Python, whatever kernels the user has registered."""
    kernel = tmp_path / "kernels/under-test/kernel.json"
    kernel.parent.mkdir(parents=True)
    start = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    kernel.write_text(json.dumps({"argv": start, "display_name": "Test", "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    return lambda notebook: nbclient.execute(notebook, cwd=str(tmp_path), kernel_name="under-test")


def test_the_quickstart_runs(execute):
    notebook = execute(nbformat.read(NOTEBOOKS / "quickstart.ipynb", as_version=4))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.get("text", "") for output in outputs)
    accuracies = [float(each) for each in re.findall(r"accuracy ([\d.]+)", printed)]
    assert len(accuracies) == 2 and min(accuracies) > 0.92
    assert int(re.search(r"best round (\d+)", printed)[1]) < 900
    assert "same probabilities: True" in printed


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.name)
def test_a_notebook_is_stored_as_run_and_free_of_machine_paths(path):
    cells = nbformat.read(path, as_version=4).cells
    assert all(cell.execution_count for cell in cells if cell.cell_type == "code")
    assert not re.search(r"/(home|root|tmp|Users)/|site-packages", path.read_text("utf-8"))


def test_a_long_fit_updates_one_output_without_widgets(execute):
    set_up = """
import sys, numpy as np, gpuboost as gb
from gpuboost.training import progress
sys.modules["ipywidgets"] = None
data = gb.DMatrix(np.arange(100.0)[:, None], np.arange(100.0))
"""
    fit = 'gb.train({"device": "cpu"}, data, 5, [(data, "<b>valid")]);'
    sources = [set_up, *(f"progress.QUIET_SECONDS = {quiet}\n{fit}" for quiet in (1e9, 0))]
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    _, short, long = execute(nbformat.v4.new_notebook(cells=cells)).cells
    assert short.outputs == []
    (bar,) = long.outputs
    assert re.search(r"5/5 .*&lt;b&gt;valid-rmse \d.*took", bar.data["text/html"])
