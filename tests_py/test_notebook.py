import asyncio
import queue
import sys
import threading

import nbformat
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from nbclient import NotebookClient
from support import FAILS_LATER, LOOP, ROOT, assert_same, counting, named

import goarray as ga


def without_name(text):
    """The values of a repr."""
    return text[len("array(") : text.rindex("]")]


@pytest.mark.parametrize("shape", [(3,), (2, 3), (2000,), (50, 60), (7, 3, 100), (6, 200)])
@pytest.mark.parametrize("dtype", ["f4", "i2", "?", "c8", "bfloat16", "int4"])
def test_the_repr_is_numpys(client, shape, dtype):
    host = (counting(*shape) % 7 * 0.9).astype(dtype)
    x = ga.device_put(host, named((2,), *[None] * (len(shape) - 1), "x"))
    assert without_name(repr(x)) == without_name(repr(host))


def test_repr_details(client):
    assert (f"{ga.device_put(1.5)}", str(ga.device_put(counting(2000)))) == ("1.5", str(counting(2000)))
    assert repr(ga.device_put(2)) == "Array(2, dtype=int64, weak_type=True)"
    assert repr(ga.device_put(counting(0, 2))) == "Array([], shape=(0, 2), dtype=float32)"
    with np.printoptions(edgeitems=1, threshold=4):
        assert repr(ga.device_put(counting(5))) == "Array([0., ..., 4.], shape=(5,), dtype=float32)"


def test_the_repr_fetches_only_what_it_shows_and_pins_nothing(client):
    x = ga.device_put(counting(500, 500), named((2, 4), "x", "y")).block_until_ready()
    before = client.stats()
    html = x._repr_html_()
    assert client.stats() == before | {"device_to_host": before["device_to_host"] + 36 * 4}
    assert ga.host_pool_stats()["in_use"] <= x.nbytes
    assert (html.count("<td"), "2.49999e+05" in html) == (8, True)
    assert "<script>" not in ga.device_put(np.array(["<script>"], "T"))._repr_html_()


def test_numpy_pandas_and_matplotlib_accept_an_array(client):
    x, column = ga.device_put([counting(4, 2), counting(4)], named((2,), "x"))
    np.testing.assert_array_equal(x, counting(4, 2))
    np.testing.assert_allclose(counting(4, 2), x)
    np.testing.assert_array_equal(x, x.clone())
    np.testing.assert_equal(x, counting(4, 2))
    np.testing.assert_array_almost_equal(x, x.clone())
    with pytest.raises(AssertionError):
        np.testing.assert_array_equal(x, ga.device_put(-counting(4, 2)))
    pd.testing.assert_frame_equal(pd.DataFrame(x), pd.DataFrame(counting(4, 2)))
    pd.testing.assert_frame_equal(pd.DataFrame({"a": column}), pd.DataFrame({"a": counting(4)}))
    pd.testing.assert_series_equal(pd.Series(column), pd.Series(counting(4)))
    axes = Figure().subplots()
    assert_same(axes.plot(column, x)[1].get_ydata(), counting(4, 2)[:, 1])
    assert_same(axes.imshow(x).get_array().data, counting(4, 2))
    assert (
        axes.hist(column)[0].sum(),
        len(axes.scatter(column, column).get_offsets()),
        len(axes.bar(column, column)),
    ) == (4, 4, 4)


def test_await_leaves_the_loop_running(client):
    run, fail = ga.compile(LOOP), ga.compile(FAILS_LATER)

    async def main():
        (y,) = run(200_000_000)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(y, 0.001)
        assert all(result is y for result in await asyncio.gather(*[wait(y) for _ in range(50)]))
        assert (await y).is_ready()
        with pytest.raises(MemoryError):
            await fail(1.0)[0]

    async def wait(x):
        return await x

    asyncio.run(main())


def test_on_ready(client, monkeypatch):
    seen, (y,) = queue.SimpleQueue(), ga.compile(LOOP)(100_000_000)
    monkeypatch.setattr(sys, "excepthook", lambda kind, *rest: seen.put(kind.__name__))
    y.on_ready(lambda x: 1 / 0)
    y.on_ready(lambda x: seen.put(f"{x.is_ready()} {threading.current_thread().name}"))
    assert {seen.get(timeout=30), seen.get(timeout=30)} == {"ZeroDivisionError", "True goarray on_ready"}
    y.on_ready(seen.put)
    assert seen.get_nowait() is y


def test_the_tour_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = NotebookClient(nbformat.read(ROOT / "examples" / "tour.ipynb", 4), timeout=120).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output for output in outputs if output.output_type in ("stream", "error")] == []
    assert sum("image/png" in output.data for output in outputs) == 3
    assert any(output.data["text/plain"].startswith("'accuracy 9") for output in outputs)
    assert (
        sum(
            "cpu:7" in output.data.get("text/html", "") or "cpu:3,7" in output.data.get("text/html", "")
            for output in outputs
        )
        == 2
    )
