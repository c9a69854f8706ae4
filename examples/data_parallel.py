"""Train a small network data-parallel through the computation client, and compare with one device.

Each replica takes the gradient of its own rows, and an all-reduce sums them. Give a path to get a trace too.
"""

import sys

import numpy as np

import goarray as ga
from goarray.computation import CompileInstance, ComputationClient

REPLICAS, ROWS, INPUTS, HIDDEN, STEPS, RATE = 4, 64, 8, 16, 100, 0.1

# One step of gradient descent on the mean of (tanh(x @ w) @ v - y) ** 2. It updates w and v in place.
STEP = """module @step {
  func.func @main(%w: $W {tf.aliasing_output = 0 : i32}, %v: $V {tf.aliasing_output = 1 : i32}, %x: $X, %y: $Y)
      -> ($W, $V, $S) {
    %z = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0], precision = [HIGHEST, HIGHEST] : ($X, $W) -> $H
    %h = stablehlo.tanh %z : $H
    %guess = stablehlo.dot_general %h, %v, contracting_dims = [1] x [0], precision = [HIGHEST, HIGHEST] : ($H, $V) -> $Y
    %error = stablehlo.subtract %guess, %y : $Y
    %squares = stablehlo.dot_general %error, %error, contracting_dims = [0, 1] x [0, 1] : ($Y, $Y) -> $S

    %factor = stablehlo.constant dense<$FACTOR> : $Y
    %dguess = stablehlo.multiply %error, %factor : $Y
    %dv = stablehlo.dot_general %h, %dguess, contracting_dims = [0] x [0] : ($H, $Y) -> $V
    %dh = stablehlo.dot_general %dguess, %v, contracting_dims = [1] x [1] : ($Y, $V) -> $H
    %one = stablehlo.constant dense<1.0> : $H
    %hh = stablehlo.multiply %h, %h : $H
    %slope = stablehlo.subtract %one, %hh : $H
    %dz = stablehlo.multiply %dh, %slope : $H
    %dw = stablehlo.dot_general %x, %dz, contracting_dims = [0] x [0] : ($X, $H) -> $W

    %sum:3 = "stablehlo.all_reduce"(%dw, %dv, %squares) ({
      ^bb0(%a: $S, %b: $S):
        %c = stablehlo.add %a, %b : $S
        stablehlo.return %c : $S
    }) {replica_groups = $GROUPS} : ($W, $V, $S) -> ($W, $V, $S)
    %next_w = stablehlo.subtract %w, %sum#0 : $W
    %next_v = stablehlo.subtract %v, %sum#1 : $V
    return %next_w, %next_v, %sum#2 : $W, $V, $S
  }
}"""


def step_program(replicas: int) -> str:
    rows = ROWS // replicas
    shapes = {
        "W": (INPUTS, HIDDEN),
        "V": (HIDDEN, 1),
        "X": (rows, INPUTS),
        "Y": (rows, 1),
        "H": (rows, HIDDEN),
        "S": (),
    }
    text = STEP.replace("$FACTOR", f"{2 * RATE / ROWS:e}")
    text = text.replace("$GROUPS", f"dense<[{list(range(replicas))}]> : tensor<1x{replicas}xi64>")
    for name, shape in shapes.items():
        text = text.replace(f"${name}", f"tensor<{''.join(f'{n}x' for n in shape)}f32>")
    return text


def main() -> None:
    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS, INPUTS)).astype(np.float32)
    y = np.sin(x[:, :1] + x[:, 1:2])
    weights = [0.3 * random.normal(size=shape).astype(np.float32) for shape in [(INPUTS, HIDDEN), (HIDDEN, 1)]]
    untrained = np.mean((np.tanh(x @ weights[0]) @ weights[1] - y) ** 2)

    client = ComputationClient(ga.Client("cpu", device_count=REPLICAS))
    client.start_trace()
    parallel, alone = client.compile(
        [CompileInstance(step_program(REPLICAS), client.all_devices()), CompileInstance(step_program(1))]
    )

    with client.span("train on all devices", timed=True):
        state = client.transfer_to_device(weights, shardings="{replicated}")
        batch = client.transfer_to_device([x, y], shardings=ga.HloSharding.iota_tile([REPLICAS, 1]))
        for _ in range(STEPS):
            *state, squares = client.execute_replicated(parallel, state + batch)
        client.wait_device_ops()
    replicas = [client.transfer_from_device(client.get_data_shards(data)) for data in [*state, squares]]

    with client.span("train on one device", timed=True):
        state, batch = client.transfer_to_device(weights), client.transfer_to_device([x, y])
        for _ in range(STEPS):
            *state, squares = client.execute_computation(alone, state + batch)
        client.wait_device_ops()
    expected = client.transfer_from_device([*state, squares])

    client.stop_trace(sys.argv[1] if len(sys.argv) > 1 else None)
    for copies, want in zip(replicas, expected, strict=True):
        for copy in copies:
            np.testing.assert_allclose(copy, want, rtol=1e-4, atol=1e-5)
    loss = replicas[-1][0] / ROWS
    assert loss < untrained / 4
    print(client.metrics.report())
    print(f"The loss fell from {untrained:.4f} to {loss:.4f} on {REPLICAS} replicas, which matches one device.")


if __name__ == "__main__":
    main()
