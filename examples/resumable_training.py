"""Trains a small network on every process of a job, and resumes from its checkpoint on any number of them.

python -m goarray launch -n 4 examples/resumable_training.py state.npz --steps 100000    # kill any process
python -m goarray launch -n 2 examples/resumable_training.py state.npz --steps 100000    # goes on from there

It needs the mpi extra. The batch and the weights are both split over all devices, so no process holds the whole model.
"""

import argparse
import os

import numpy as np

import goarray as ga
import goarray.numpy as xp
from goarray import P

ROWS, INPUTS, HIDDEN, RATE, SAVE_EVERY = 240, 8, 48, 0.1, 100

Weights = dict[str, ga.Array]


def step(weights: Weights, batch: ga.Array) -> tuple[Weights, ga.Array]:
    """Gradient descent on the mean of (tanh(x @ w) @ v - y) ** 2."""
    w, v, x, y = weights["w"], weights["v"], batch[:, :-1], batch[:, -1]
    hidden = xp.tanh(x @ w)
    error = hidden @ v - y
    slope = 2 * RATE / ROWS * error
    return {"w": w - x.T @ (slope[:, None] * v * (1 - hidden**2)), "v": v - slope @ hidden}, xp.mean(error**2)


def batch_at(number: int, rows: ga.NamedSharding) -> ga.Array:
    """A step's examples depend only on its number, and each process loads just its own rows."""
    x = np.random.default_rng(number).normal(size=(ROWS, INPUTS)).astype(np.float32)
    table = np.column_stack([x, np.sin(x[:, 0] / 2 + x[:, 1] / 2)])
    return ga.make_array_from_callback(table.shape, rows, lambda index: table[index])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_args()

    job = ga.distributed.initialize()
    mesh = ga.make_mesh((ga.device_count(),), "data")
    rows, whole = ga.NamedSharding(mesh, P("data")), ga.NamedSharding(mesh, P())
    places = {"w": ga.NamedSharding(mesh, P(None, "data")), "v": rows}
    if os.path.exists(options.checkpoint):
        state = ga.load(options.checkpoint, places)
        weights, first = {name: state[name] for name in places}, int(state["step"])
    else:
        random, shapes = np.random.default_rng(0), {"w": (INPUTS, HIDDEN), "v": (HIDDEN,)}
        fresh = {name: 0.2 * random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
        weights, first = ga.device_put(fresh, places), 0
    if job.process_id == 0:
        print(f"starting at step {first} on {job.num_processes} processes", flush=True)

    train = ga.jit(step, donate_argnums=0, out_shardings=(places, whole))
    for number in range(first + 1, options.steps + 1):
        weights, loss = train(weights, batch_at(number, rows))
        if number % SAVE_EVERY == 0 or number == options.steps:
            ga.save(options.checkpoint, {**weights, "step": number, "loss": loss})
            if job.process_id == 0:
                print(f"step {number}: loss {float(loss):.4f}", flush=True)


if __name__ == "__main__":
    main()
