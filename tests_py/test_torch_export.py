"""goarray.torch.export: signatures, weights, state, sizes, and what it refuses."""

import dataclasses
import sys
import threading

import ml_dtypes
import numpy as np
import pytest
from torch_support import Dim, module_of, nn, torch

import goarray as ga
from goarray.torch import export


def assert_close(got, want, tolerance=1e-5):
    np.testing.assert_allclose(np.asarray(got), want.detach().numpy(), tolerance, tolerance, strict=True)


def test_one_call_writes_a_file_for_any_batch(tmp_path):
    module = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Dropout())
    result = export(module, (torch.randn(2, 4),), dynamic_shapes=({0: Dim("b")},), path=tmp_path / "one")
    assert [*result.weights] == ["0.weight", "0.bias", "1.weight", "1.bias", "1.running_mean", "1.running_var"]
    assert result.state == {}
    result.save(tmp_path / "other")
    unbound = ga.load_exported(result.data)
    for x in (torch.randn(1, 4), torch.randn(5, 4)):
        for model in (ga.load_exported(tmp_path / "one"), ga.load_exported(tmp_path / "other"), result.load()):
            assert_close(model(x.numpy()), module.eval()(x))
        assert_close(unbound(result.weights, x.numpy()), module(x))


def test_the_module_and_the_settings_stay_as_they_were():
    jax = pytest.importorskip("jax")
    module = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout().eval())
    module.lock = threading.Lock()
    before, x = {name: value.clone() for name, value in module.state_dict().items()}, torch.randn(2, 4)
    with jax.enable_x64(False), jax.numpy_rank_promotion("raise"):
        settings = dict(jax.config.values), torch.backends.mha.get_fastpath_enabled(), torch.is_grad_enabled()
        result = export(module, (x,))
        assert settings == (jax.config.values, torch.backends.mha.get_fastpath_enabled(), torch.is_grad_enabled())
    assert [part.training for part in module.modules()] == [True, True, True, False]
    assert all(torch.equal(value, before[name]) for name, value in module.state_dict().items())
    module[0].weight.data.zero_()
    np.testing.assert_array_equal(result.weights["0.weight"], before["0.weight"])


@pytest.mark.parametrize("name", ["bfloat16", "float16", "float32", "float64"])
def test_floats_keep_their_type(name):
    dtype, kind = np.dtype(getattr(ml_dtypes, name, name)), getattr(torch, name)
    module = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.GELU(), nn.Softmax(-1)).to(kind)
    x = 300 * torch.randn(2, 8, dtype=kind)  # whose square float16 cannot hold
    result = export(module, (x,))
    y = np.asarray(result.load()(x.double().numpy().astype(dtype)))
    assert {value.dtype for value in result.weights.values()} == {y.dtype} == {dtype}
    assert_close(y.astype(float), module(x).double(), 20 * torch.finfo(kind).eps)


@pytest.mark.parametrize("enable_x64", [True, False])
def test_int64_keeps_its_high_bits(enable_x64):
    ga.config.enable_x64 = enable_x64
    result = export(module_of(lambda self, x: x + 1), (torch.tensor([2**60]),))
    ga.config.enable_x64 = True
    assert np.asarray(result.load()(np.array([2**61]))).tolist() == [2**61 + 1]


def test_tied_weights_are_stored_once():
    module = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 9, bias=False))
    module[1].weight, ids = module[0].weight, torch.tensor([1, 2])
    result = export(module, (ids,))
    assert [*result.weights] == ["0.weight"]
    assert_close(result.load()(ids.numpy()), module(ids))


def test_every_kind_of_tensor_that_is_used_is_a_weight():
    module = module_of(lambda self, x: x * self.hidden + self.plain + self.turned[0] + torch.tensor([1.0, 2.0]))
    module.register_buffer("hidden", torch.tensor([3.0, 4.0]), persistent=False)
    module.plain, module.turned = torch.tensor([5.0, 6.0]), nn.Parameter(torch.randn(2, 2).T)
    module.unused = nn.Parameter(torch.ones(9))
    result = export(module, (x := torch.randn(2),))
    assert {"hidden", "plain", "turned"} <= result.weights.keys()
    assert "unused" not in result.weights
    assert_close(result.load()(x.numpy()), module(x))


@pytest.mark.filterwarnings("ignore:.*weight_norm", "ignore:The tensor attribute")
def test_a_weight_that_a_hook_computes():
    module, x = nn.utils.weight_norm(nn.Linear(3, 2)), torch.randn(2, 3)
    assert_close(export(module, (x,)).load()(x.numpy()), module(x))


@pytest.mark.parametrize("in_place", [True, False])
def test_updated_buffers_are_returned_as_state(in_place, tmp_path):
    def forward(self, x):
        self.total = self.total.add_(x) if in_place else self.total + x
        return self.total * self.scale

    module = module_of(forward)
    module.register_buffer("total", torch.zeros(()))
    module.register_buffer("scale", torch.tensor(2.0))
    result = export(module, (torch.ones(()),), path=tmp_path / "model")
    assert ([*result.weights], result.state, module.total) == (["scale"], {"total": 0}, 0)
    model, state, seen = ga.load_exported(tmp_path / "model"), result.state, []
    for _ in range(3):
        y, state = model(state, np.float32(1))
        seen.append(float(y))
    assert seen == [2, 4, 6]


def test_state_outside_buffers_is_refused():
    def forward(self, x):
        self.calls.append(None)
        return x * len(self.calls)

    module = module_of(forward)
    module.calls = []
    with pytest.raises(ValueError, match="keeps state outside its buffers"):
        export(module, (torch.ones(2),))
    assert module.calls == []


def test_an_input_that_is_written_must_be_returned():
    x = torch.zeros(2)
    with pytest.raises(ValueError, match="writes to its input x"):
        export(module_of(lambda self, x: x.add_(1) * 2), (x,))
    model = export(module_of(lambda self, x: (x.add_(1) * 2, x)), (x,)).load()
    assert [np.asarray(y).tolist() for y in model(x.numpy())] == [[2, 2], [1, 1]]
    assert x.tolist() == [0, 0]


@dataclasses.dataclass
class Pair:
    second: object
    first: object


torch.export.register_dataclass(Pair)


def test_arguments_and_results_nest():
    def forward(self, pair, factor, table, *, z, a, negate=False, absent=None):
        y = pair[0] - pair[1] * factor + table["z"] / table["a"]
        return {"y": -y if negate else y, "rest": [None, Pair(z - a, z), y.max(0)]}

    p, q, r, s, z = torch.randn(5, 2)
    module = module_of(forward)
    model = export(module, ((p, q), 3, {"z": r, "a": s}), {"z": z, "a": z, "negate": True, "absent": None}).load()
    got = model([q.numpy(), p.numpy()], {"a": r.numpy(), "z": s.numpy()}, z=p.numpy(), a=z.numpy())
    want = module((q, p), 3, {"a": r, "z": s}, z=p, a=z, negate=True)
    assert_close(got["y"], want["y"])
    nothing, pair, (_, index) = got["rest"]
    assert (nothing, int(index)) == (None, want["rest"][2].indices)
    assert_close(pair["second"], p - z)
    with pytest.raises(TypeError, match="negate"):
        model([q.numpy(), p.numpy()], {"a": r.numpy(), "z": s.numpy()}, z=p.numpy(), a=z.numpy(), negate=False)


def shapes(result):
    """Those of the inputs, as JAX reads them."""
    exported = pytest.importorskip("jax").export.deserialize(bytearray(result.data))
    return [tuple(map(str, aval.shape)) for aval in exported.in_avals[len(result.weights) :]]


def test_sizes_keep_their_names_and_ranges():
    b, k = Dim("b", min=3, max=8), Dim("k")
    module = module_of(lambda self, x, y, z: x.view(x.shape[0], -1, 2).sum(-1) + y[:, 1:] + z.sum())
    samples = torch.randn(4, 6), torch.randn(4, 4), torch.randn(5, 2)
    result = export(module, samples, dynamic_shapes={"x": (b, 2 * k), "y": {0: b, 1: k + 1}, "z": {0: Dim.AUTO}})
    assert shapes(result) == [("b", "2*k"), ("b", "k + 1"), ("z_0", "2")]
    model = result.load()

    def call(b, k):
        inputs = torch.randn(b, 2 * k), torch.randn(b, k + 1), torch.randn(1, 2)
        assert_close(model(*(x.numpy() for x in inputs)), module(*inputs))

    for outside in (2, 9):
        with pytest.raises(ValueError, match=r"b [<>]= [38]"):
            call(outside, 2)
    call(3, 1)
    call(8, 5)


def test_every_form_of_dynamic_shapes_gives_names():
    module, x, y, n = module_of(lambda self, pair, y: pair[0] + y), torch.ones(3), torch.ones(3), Dim("n")
    collection = torch.export.ShapesCollection()
    collection[x] = collection[y] = {0: n}
    for form in ({"pair": [{0: n}], "y": {0: n}}, ([(n,)], (n,)), collection):
        assert shapes(export(module, ([x],), {"y": y}, dynamic_shapes=form, check=False)) == [("n",), ("n",)]


@pytest.mark.parametrize(
    ("condition", "inside", "outside"),
    [(lambda n: n % 2 == 0, 4, 5), (lambda n: n > 4, 5, 4), (lambda n: n != 7, 8, 7), (lambda n: n * n < 50, 7, 8)],
)
def test_a_branch_on_a_size_becomes_a_constraint(condition, inside, outside):
    module = module_of(lambda self, x: x + 1 if condition(x.shape[0]) else x - 1)
    model = export(module, (torch.zeros(6),), dynamic_shapes=({0: Dim.AUTO},)).load()
    with pytest.raises(ValueError, match="x_0"):
        model(np.zeros(outside, np.float32))
    assert np.asarray(model(np.zeros(inside, np.float32))).tolist() == [1] * inside


def test_an_equality_becomes_a_constraint_of_a_named_size():
    module = module_of(lambda self, x: x + 1 if x.shape[0] % 3 != 1 else x - 1)
    model = export(module, (torch.zeros(6),), dynamic_shapes=({0: Dim("n")},)).load()
    with pytest.raises(ValueError, match=r"mod\(n, 3\)"):
        model(np.zeros(4, np.float32))
    assert np.asarray(model(np.zeros(2, np.float32))).tolist() == [1, 1]


def test_a_size_of_one_that_the_module_treats_specially_is_found(tmp_path):
    module, x = module_of(lambda self, x: x.squeeze()), torch.ones(3, 2)
    with pytest.raises(ValueError, match=r"with b = 1, result is float32\[1,2\], and PyTorch's float32\[2\].*min=2"):
        export(module, (x,), dynamic_shapes=({0: Dim("b")},), path=tmp_path / "model")
    assert [*tmp_path.iterdir()] == []
    for dim in (Dim("b", min=2), Dim.DYNAMIC(min=2)):
        assert export(module, (x,), dynamic_shapes=({0: dim},)).load()(x.numpy()[:2]).shape == (2, 2)


def test_pytorch_gets_no_new_accelerator():
    export(nn.ReLU(), (torch.ones(2),))
    assert torch._C._get_privateuse1_backend_name() == "privateuseone"
    assert "torchax" not in sys.modules


def test_the_check_finds_other_values():
    module = module_of(lambda self, x: {"y": x * (1.01 if torch.compiler.is_exporting() else 1)})
    with pytest.raises(
        ValueError, match=r"result\['y'\] differs from PyTorch's in 2 of 2 elements: at \[0\] it is 1.01"
    ):
        export(module, (torch.ones(2),))
    for options in ({"tolerance": 0.02}, {"check": False}):
        assert export(module, (torch.ones(2),), **options).weights == {}


def test_an_index_out_of_range_reads_nan():
    ids = np.array([0, 3, 4, -1, -5, 2**32])
    table = nn.Embedding(4, 1)
    embed = export(table, (torch.zeros(6, dtype=torch.int64),)).load()
    assert np.isnan(embed(ids)).ravel().tolist() == [False, False, True, True, True, True]
    index = export(module_of(lambda self, x, i: x[i]), (torch.ones(4), torch.zeros(6, dtype=torch.int64))).load()
    assert np.isnan(index(np.ones(4, np.float32), ids)).tolist() == [False, False, True, False, True, True]


def test_an_export_for_several_platforms():
    module, x = nn.Linear(2, 2), torch.ones(1, 2)
    model = export(module, (x,), platforms=("cpu", "cuda")).load()
    assert tuple(model.platforms) == ("cpu", "cuda")
    assert_close(model(x.numpy()), module(x))


@torch.library.custom_op("goarray_tests::opaque", mutates_args=())
def opaque(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


opaque.register_fake(torch.empty_like)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda self, x: x + torch.randn(2), "random numbers"),
        (lambda self, x: nn.functional.dropout(x), "random numbers"),
        (lambda self, x: nn.functional.scaled_dot_product_attention(*[x[None]] * 3, dropout_p=0.5), "random numbers"),
        (lambda self, x: x[x > 0], "depends on values"),
        (lambda self, x: opaque(x), "goarray_tests.opaque.default: it has no lowering"),
        (lambda self, x: (x, "done"), "returns the string 'done'"),
    ],
)
def test_what_an_export_cannot_do_is_refused(forward, message):
    with pytest.raises(ValueError, match=message):
        export(module_of(forward), (torch.ones(2),))


def test_wrong_arguments_are_named():
    module, x = nn.Linear(2, 2), torch.ones(1, 2)
    for error, message, call in [
        (TypeError, "want a torch.nn.Module", lambda: export(torch.sin, (x,))),
        (TypeError, "args is a Tensor", lambda: export(module, x)),
        (TypeError, r"args\[0\] is a ndarray", lambda: export(module, (x.numpy(),))),
        (TypeError, "do not fit Linear.forward", lambda: export(module, (x, x))),
        (TypeError, "platforms is 'cpu'", lambda: export(module, (x,), platforms="cpu")),
        (ValueError, "weight is on the device meta", lambda: export(nn.Linear(2, 2, device="meta"), (x,))),
        (ValueError, "axis 0 of input .* length 1", lambda: export(module, (x,), dynamic_shapes=({0: Dim.AUTO},))),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_a_hugging_face_model_takes_keywords_and_returns_a_dict():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(vocab_size=50, n_positions=32, n_embd=16, n_layer=2, n_head=2)
    module, ids = transformers.GPT2LMHeadModel(config).eval(), torch.randint(50, (2, 8))
    sizes = {"input_ids": {0: Dim("b"), 1: Dim("n", max=32)}, "use_cache": None}
    result = export(module, (), {"input_ids": ids, "use_cache": False}, dynamic_shapes=sizes)
    assert "lm_head.weight" not in result.weights
    ids = torch.randint(50, (3, 32))
    assert_close(result.load()(input_ids=ids.numpy())["logits"], module(ids).logits)
