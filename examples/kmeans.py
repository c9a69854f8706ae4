"""k-means in plain array code: one compiled loop over points that are spread over 8 devices."""

from typing import Any

import numpy as np

import goarray as ga


def step(points: Any, centres: Any) -> Any:
    """Move each centre to the mean of its nearest points. It runs on NumPy's arrays too."""
    xp = points.__array_namespace__()
    distances = xp.sum(centres * centres, axis=1) - 2 * (points @ centres.T)  # less each point's own squared length
    nearest = xp.argmin(distances, axis=1)
    members = xp.astype(nearest[:, None] == xp.arange(centres.shape[0]), points.dtype)
    counts = xp.sum(members, axis=0)[:, None]
    return xp.where(counts > 0, members.T @ points / xp.maximum(counts, 1), centres)


@ga.jit
def fit(points: ga.Array, centres: ga.Array) -> tuple[ga.Array, ga.Array]:
    """Step until no centre moves. Return the centres and the number of steps."""

    def advance(state: Any) -> Any:
        old, _, steps = state
        new = step(points, old)
        return new, (new != old).any(), steps + 1

    state: Any = centres, True, 0
    centres, _, steps = ga.while_loop(lambda state: state[1] & (state[2] < 100), advance, state)
    return centres, steps


def main() -> None:
    random = np.random.default_rng(0)
    sources = random.normal(0, 4, (5, 16))
    points = sources[random.integers(5, size=10_003)] + random.normal(size=(10_003, 16))  # 8 does not divide them

    with ga.Client("cpu", device_count=8) as client:
        mesh = ga.make_mesh((8,), "points", devices=client.devices())
        spread, start = ga.device_put(
            [points, points[:5]], [ga.NamedSharding(mesh, spec) for spec in (ga.P("points"), ga.P())]
        )
        centres, steps = ga.device_get(fit(spread, start))

    expected = points[:5]
    for _ in range(int(steps)):
        expected = step(points, expected)
    np.testing.assert_allclose(centres, expected, rtol=1e-9)
    print(f"5 centres settled in {steps} steps on {mesh.size} devices, and match NumPy's")


if __name__ == "__main__":
    main()
