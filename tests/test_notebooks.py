"""The course runs from top to bottom, and its committed files read well on a code host."""

import asyncio
import json
import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
MOST_BYTES = 300_000
WIDGET_STATE = "application/vnd.jupyter.widget-state+json"

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]


def is_slider(cell):
    return "slider" in cell["metadata"].get("tags", [])


def pictures(outputs):
    return sum("image/png" in output.get("data", {}) for output in outputs)


def complaints(outputs):
    return [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]


def test_the_index_lists_all_eight():
    listed = re.findall(r"\]\((\S+\.ipynb)\)", (FOLDER / "README.md").read_text("utf-8"))
    assert listed == [path.name for path in NOTEBOOKS]
    assert len(listed) == 8


@each_notebook
def test_the_committed_file_is_small_and_shows_its_results(path):
    text = path.read_text("utf-8")
    notebook = json.loads(text)
    assert path.stat().st_size < MOST_BYTES
    assert "vnd.jupyter.widget" not in text
    for cell in code_cells(notebook):
        source, outputs = "".join(cell["source"]), cell["outputs"]
        assert "execution" not in cell["metadata"], "timings are stored"
        if is_slider(cell):
            assert not outputs
            continue
        assert cell["execution_count"], source
        assert not complaints(outputs), source
        assert pictures(outputs) or "plt.show()" not in source, source
        printed = "".join("".join(output.get("text", "")) for output in outputs)
        assert not re.search(r"(?<!\S)/\w+/\w|[A-Z]:\\", printed), "a path is printed"
    assert sum(pictures(cell["outputs"]) for cell in code_cells(notebook)) >= 2
    for link in re.findall(r"\]\(([\w./-]+\.(?:ipynb|md))\)", text):
        assert (FOLDER / link).is_file(), link


async def execute(client):
    """Run all cells. Around a widget, nbclient can miss a reply that has arrived and wait out its
    timeout; asking the socket for its events wakes it."""
    import zmq

    running = asyncio.ensure_future(client.async_execute())
    while not (await asyncio.wait([running], timeout=0.2))[0]:
        channel = getattr(client.kc, "_shell_channel", None)
        if channel is not None and channel.socket is not None:
            channel.socket.get(zmq.EVENTS)
    running.result()


@each_notebook
def test_it_runs_without_warnings_and_its_sliders_draw(path, tmp_path, monkeypatch):
    reason = "the notebooks extra is not installed"
    nbclient, nbformat, _ = (
        pytest.importorskip(name, reason=reason) for name in ("nbclient", "nbformat", "ipywidgets")
    )
    monkeypatch.delenv("MPLBACKEND", raising=False)  # The kernel then draws into the notebook.
    notebook = nbformat.read(path, as_version=4)
    committed = [pictures(cell.outputs) for cell in code_cells(notebook)]

    resources = {"metadata": {"path": str(tmp_path)}}
    asyncio.run(execute(nbclient.NotebookClient(notebook, timeout=300, resources=resources)))

    cells = code_cells(notebook)
    assert not [found for cell in cells for found in complaints(cell.outputs)]
    assert [pictures(cell.outputs) for cell in cells] == committed
    # A slider keeps its picture, or its traceback, in a widget and not in the cell.
    widgets = notebook.metadata.widgets[WIDGET_STATE]["state"].values()
    panes = [w["state"]["outputs"] for w in widgets if w["model_name"] == "OutputModel"]
    assert len(panes) == sum(map(is_slider, cells)) > 0
    assert all(pictures(pane) and not complaints(pane) for pane in panes)
