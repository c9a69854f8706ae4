"""PyTorch's operations with symbolic sizes, against PyTorch at sizes that the export has not seen."""

import numpy as np
import pytest
from torch_support import Dim, module_of, nn, torch

import goarray.torch

F = nn.functional


def assign(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def length(x):
    return x.shape[1]


def causal(x):
    scores = x @ x.mT / length(x) ** 0.5
    return scores.masked_fill(torch.ones(length(x), length(x), dtype=torch.bool).triu(1), -torch.inf).softmax(-1) @ x


# Each takes float32[b, n, 4], and is a function or a module's maker.
SEQUENCES = {
    "slices": lambda x: (x[:, 1:], x[:, :-1], x[:, -2:], x[:, ::2], x[:, 1::3], x[:, -1], x[:, length(x) // 2]),
    "slices by size": lambda x: (x[:, : length(x) // 2], x[:, length(x) // 2 :], x[:, :100], x[:, -100:]),
    "assignments": lambda x: (
        assign(x, np.s_[:, 1:], 2),
        assign(x, np.s_[:, -1], x[:, 0]),
        assign(x, np.s_[:, ::2], 0),
    ),
    "masked assignment": lambda x: assign(x, x > 0, 3.0),
    "views": lambda x: (x.view(-1, 2), x.flatten(1), x.mT.reshape(x.shape[0], -1), x.unsqueeze(1).squeeze(1)),
    "bits": lambda x: (x.view(torch.int32), x.view(torch.int16), x.view(torch.float64)),
    "arange": lambda x: (torch.arange(length(x)), torch.arange(2, 2 * length(x), 3), torch.arange(length(x), 0.0, -1)),
    "sizes as numbers": lambda x: (x / length(x), x * x.numel(), x + length(x) ** 0.5, torch.full((2,), length(x))),
    "sizes as results": lambda x: (length(x), x.shape[0] * 2),
    "joins": lambda x: (torch.cat([x, x[:, :1].long()], 1), torch.stack([x, x]), x.repeat(2, 2, 1), *x.chunk(2, -1)),
    "splits": lambda x: (*x.split([1, length(x) - 1], 1), *x.unbind(-1)),
    "padding": lambda x: (
        F.pad(x, (0, 0, 1, 2), value=3),
        F.pad(x, (1, -1, 0, length(x))),
        F.pad(x, (1, 2), "reflect"),
    ),
    "reorderings": lambda x: (x.flip(1), x.roll(1, 2), x.repeat_interleave(2, 1), x.tril(), x.mT.triu(1)),
    "reductions": lambda x: (x.sum(1), x.mean((0, 1)), x.var(1), x.amax(), (x > 0).sum(), x.sum(dtype=torch.float64)),
    "searches": lambda x: (x.argmax(1), *x.max(1), *x.sort(1), *x.topk(2, 2), x.cumsum(1), (x > 0).any(1)),
    "gathers": lambda x: (x.gather(1, x.argsort(1)[:, :2, :3]), x[torch.arange(x.shape[0]), x[..., 0].argmax(1)]),
    "scatters": lambda x: (x.scatter(1, x.argsort(1), x), F.one_hot(x.argmax(-1), 4)),
    "integers": lambda x: (
        (i := (9 * x).long()) / 2,
        i // 3,
        i % 3,
        (i * 2**56 + 1).div(3, rounding_mode="trunc"),
        i.int() + i.to(torch.uint8),
        i * 0.5,
        i**2,
        i.sin(),
    ),
    "activations": lambda x: (F.gelu(x), F.silu(x), F.elu(x), F.softplus(x), F.hardswish(x), x.clamp(-1, length(x))),
    "norms": lambda x: (F.layer_norm(x, [4]), F.rms_norm(x, [4]), F.normalize(x, dim=1), F.group_norm(x.mT, 2)),
    "causal mask": causal,
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
    "masked attention": lambda x: [
        F.scaled_dot_product_attention(x, x, x, mask, scale=0.3) for mask in (x[..., :1] > 0, x[..., :1].mT)
    ],
    "grouped attention": lambda x: F.scaled_dot_product_attention(
        torch.stack([x, -x, 2 * x, x * x], 1), pair := torch.stack([x, x + 1], 1), pair, enable_gqa=True
    ),
    "complex": lambda x: torch.view_as_real(torch.view_as_complex(x.unflatten(2, (2, 2))) * 1j),
    "item": lambda x: x * x.max().item(),
    "cond": lambda x: torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x / x.shape[1], (x,)),
    "while": lambda x: torch.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x * 2), (torch.tensor(0), x)),
}

# Each takes float32[b, 4, n, 8].
IMAGES = {
    "convolution": lambda: nn.Sequential(nn.Conv2d(4, 6, 3, 2, 1, groups=2), nn.BatchNorm2d(6), nn.Conv2d(6, 2, 2, 2)),
    "same padding": lambda: nn.Conv2d(4, 2, 3, padding="same", dilation=2),
    "transposed convolution": lambda: nn.ConvTranspose2d(4, 6, 3, 2, 1, output_padding=1, groups=2),
    "max pool": lambda: nn.MaxPool2d(3, 2, 1),
    "max pool, rounding up": lambda: nn.MaxPool2d(3, 2, ceil_mode=True),
    "average pool": lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False),
    "average pool, rounding up": lambda: nn.AvgPool2d(3, 2, 1, ceil_mode=True),
    "global pool": lambda: nn.AdaptiveAvgPool2d(1),
    "nearest": lambda: nn.Upsample(scale_factor=2),
    "bilinear": lambda: nn.Upsample(scale_factor=2, mode="bilinear"),
    "pixel shuffle": lambda: nn.PixelShuffle(2),
    "instance norm": lambda: nn.InstanceNorm2d(4, affine=True),
}

# Each takes float32[b, 5, 4].
BATCHES = {
    "encoder": lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
    "lstm": lambda: nn.LSTM(4, 3, batch_first=True),
    "gru": lambda: nn.GRU(4, 3, batch_first=True, bidirectional=True),
    "adaptive pool": lambda: nn.AdaptiveAvgPool2d((3, 3)),
    "pool with indices": lambda: nn.MaxPool1d(2, return_indices=True),
    "conv1d": lambda: nn.Conv1d(5, 2, 2),
}


def assert_agrees(module, dims, sample, *others):
    torch.manual_seed(0)
    export = goarray.torch.export(module, (torch.randn(sample),), dynamic_shapes=(dims,), check=False)
    model = export.load()
    for x in map(torch.randn, others):
        with torch.no_grad():
            expected = torch.utils._pytree.tree_leaves(module.eval()(x))
        for got, want in zip(torch.utils._pytree.tree_leaves(model(x.numpy())), expected, strict=True):
            want = want.numpy() if isinstance(want, torch.Tensor) else np.asarray(want)
            if want.dtype.kind == "f":
                np.testing.assert_allclose(np.asarray(got), want, rtol=1e-4, atol=1e-5, strict=True)
            else:
                np.testing.assert_array_equal(np.asarray(got), want, strict=True)


@pytest.mark.parametrize("name", SEQUENCES)
def test_any_batch_and_length(name):
    module = module_of(lambda self, x: SEQUENCES[name](x))
    assert_agrees(module, {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}, (3, 10, 4), (1, 7, 4), (2, 12, 4))


@pytest.mark.parametrize("name", IMAGES)
def test_any_batch_and_height(name):
    assert_agrees(IMAGES[name](), {0: Dim.DYNAMIC, 2: Dim.DYNAMIC}, (3, 4, 12, 8), (1, 4, 9, 8), (2, 4, 14, 8))


@pytest.mark.parametrize("name", BATCHES)
def test_any_batch(name):
    assert_agrees(BATCHES[name](), {0: Dim("b")}, (3, 5, 4), (1, 5, 4), (6, 5, 4))
