import textwrap

from support import run_process


def run_suite(folder, source):
    (folder / "test_user.py").write_text(textwrap.dedent(source))
    options = ["-q", "-rA", "--strict-markers", "-p", "no:cacheprovider", "--rootdir", folder, folder]
    loading = ["-p", "goarray._pytest_plugin"]  # works whether or not the package is installed
    return run_process("-m", "pytest", *loading, *options, check=False, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").stdout


def test_the_fixtures(tmp_path):
    report = run_suite(
        tmp_path,
        """
        import pytest, goarray as ga
        kept, usual = [], ga.default_client()

        @pytest.mark.goarray(device_count=3)
        def test_fresh(goarray_no_leaks, goarray_client):
            assert ga.device_put(1).device is goarray_client.devices()[0]
            assert ga.device_count() == 3
            kept.append(goarray_client)

        def test_restored():
            assert kept.pop().closed and ga.default_client() is usual

        def test_leaky(goarray_no_leaks, goarray_client):
            kept.extend(ga.device_put([1, 2]))
        """,
    )
    assert "at teardown of test_leaky" in report
    assert "2 goarray array(s)" in report
    assert "3 passed, 1 error" in report


def test_the_marker_alone_and_arrays_that_a_module_shares(tmp_path):
    report = run_suite(
        tmp_path,
        """
        import numpy as np, pytest, goarray as ga, goarray.numpy as xp
        pytestmark = pytest.mark.goarray(device_count=2)

        @pytest.fixture(scope="module")
        def anywhere():
            return ga.device_put(np.ones(2))

        @pytest.fixture(scope="module")
        def split(goarray_module_client):
            return ga.device_put(np.ones(2), ga.NamedSharding(ga.make_mesh((2,), ("x",)), ga.P("x")))

        @pytest.mark.goarray(device_count=3)
        def test_marker(anywhere):
            assert ga.device_count() == 3
            assert (anywhere + xp.ones(2)).tolist() == [2, 2]

        @pytest.mark.parametrize("again", range(2))
        def test_shared(goarray_no_leaks, goarray_client, split, again):
            assert split.sharding.device_set == set(goarray_client.devices())
            assert (split + xp.ones(2)).tolist() == [2, 2]

        @pytest.mark.goarray(device_count=4)
        def test_other(split):
            pass
        """,
    )
    assert "'device_count': 4}, and goarray_module_client has" in report
    assert "3 passed, 1 error" in report


def test_an_unused_plugin_loads_nothing(tmp_path):
    source = """
        import sys
        def test_nothing():
            assert not {"goarray._native", "numpy"} & set(sys.modules)
    """
    assert "1 passed" in run_suite(tmp_path, source)
