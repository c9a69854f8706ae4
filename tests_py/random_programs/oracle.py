"""What a program must give, by NumPy. A program with no single right result raises UnsuitableError."""

import functools

import numpy as np

from .dtypes import is_float, require_exact
from .operations import OPERATIONS


def apply(op, args, params, bodies, values):
    """The results of one operation. `values` has an array for each Var, and gains those of the bodies."""
    operation, operands = OPERATIONS[op], [values[v] for v in args]
    functions = [functools.partial(call, body, values) for body in bodies]
    with np.errstate(all="ignore"):
        made = operation.numpy(*functions, *operands, **params)
        results = [np.array(x) for x in (made if operation.is_tuple else [made])]
        for x in results:
            require_exact(x)
        if operation.sums and is_float(results[0]):
            sizes = [np.where(np.isfinite(x), np.abs(x), np.zeros_like(x)) if is_float(x) else x for x in operands]
            require_exact(np.asarray(operation.numpy(*sizes, **params)))
    return results


def call(body, values, *arguments):
    values.update(zip(body.parameters, arguments, strict=True))
    for step in body.steps:
        values.update(zip(step.results, apply(step.op, step.args, step.params, step.bodies, values), strict=True))
    return [values[v] for v in body.results]


def evaluate(program):
    """The value of each Var; within a loop, the last."""
    values = {x.var: x.values for x in program.inputs}
    for x in values.values():
        require_exact(x)
    call(program.main, values)
    return values


def expected(program):
    values = evaluate(program)
    return [values[v] for v in program.main.results]
