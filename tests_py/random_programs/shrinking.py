"""From a failing program to a small one that fails in the same way."""

from dataclasses import replace

import numpy as np

from .dtypes import UnsuitableError, counting
from .oracle import evaluate
from .program import Input, Var, all_steps, edited, on_one_device, pruned, substituted
from .source import source


def shrink(program, fails):
    """Apply every simplification after which `fails(program)` still holds."""
    tried = {source(program)}

    def is_kept(candidate):
        if (text := source(candidate)) in tried:
            return False
        tried.add(text)
        try:
            evaluate(candidate)
        except UnsuitableError:
            return False
        return fails(candidate)

    while True:
        before = program
        for simpler in _SIMPLIFICATIONS:
            while smaller := next(filter(is_kept, map(pruned, simpler(program))), None):
                program = smaller
        if program is before:
            return program


def _returning(program, results):
    return replace(program, main=replace(program.main, results=tuple(results)))


def _with_step(program, old, new):
    return replace(program, main=edited(program.main, lambda step: new if step is old else step))


def _with_input(program, old, **changes):
    return replace(program, inputs=tuple(replace(x, **changes) if x is old else x for x in program.inputs))


def _fewer_outputs(program):
    results = program.main.results
    for step in program.main.steps:
        if step.args:
            yield from (_returning(program, [v]) for v in step.results if (v,) != results)
    if len(results) > 1:
        yield from (_returning(program, results[:i] + results[i + 1 :]) for i in range(len(results)))


def _unsharded(program):
    if program.mesh:
        yield on_one_device(program)


def _fewer_steps(program):
    """Put an operand, or a new input with the same values, in place of a result."""
    values, specs = evaluate(program), {x.spec for x in program.inputs}
    specs |= {step.spec for step in all_steps(program.main) if step.spec}
    for step in reversed(list(all_steps(program.main))):
        for v in step.results:
            stand_ins = [
                *step.args,
                *(body.results[0] for body in step.bodies if not body.steps and not body.parameters),
            ]
            for other in stand_ins:
                if other.type == v.type:
                    yield replace(program, main=substituted(program.main, v, other))
            new = Var(f"{v}_", *v.type)
            if all(x.var != new for x in program.inputs):
                main = substituted(program.main, v, new)
                for spec in sorted({(), *(s for s in specs if len(s) == v.ndim)}, key=str):
                    added = Input(new, values.get(v, np.zeros(*v.type)), spec)
                    yield replace(program, main=main, inputs=(*program.inputs, added))


def _inlined(program):
    """Put a branch, or one trip of a loop, in place of the step that holds it."""
    main = program.main
    for i, step in enumerate(main.steps):
        for body in {"cond": step.bodies, "while": step.bodies[1:]}.get(step.op, ()):
            for parameter, argument in zip(body.parameters, step.args, strict=False):
                body = substituted(body, parameter, argument)
            flat = replace(main, steps=(*main.steps[:i], *body.steps, *main.steps[i + 1 :]))
            for old, new in zip(step.results, body.results, strict=True):
                flat = substituted(flat, old, new)
            yield replace(program, main=flat)


def _fewer_carries(program):
    """Let a loop's bodies see the first value of something that it carried."""
    for step in all_steps(program.main):
        for i in range(len(step.args) if step.op == "while" and len(step.args) > 1 else 0):

            def without(items, i=i):
                return items[:i] + items[i + 1 :]

            test, body = (
                replace(substituted(b, b.parameters[i], step.args[i]), parameters=without(b.parameters))
                for b in step.bodies
            )
            bodies = test, replace(body, results=without(body.results))
            loop = replace(step, results=without(step.results), args=without(step.args), bodies=bodies, spec=None)
            shorter = _with_step(program, step, loop)
            yield replace(shorter, main=substituted(shorter.main, step.results[i], step.args[i]))


def _coarser(spec):
    """The spec less one of its mesh axes."""
    for i, entry in enumerate(spec or ()):
        for rest in entry if isinstance(entry, tuple) else [None] if entry else []:
            if any(coarser := (*spec[:i], rest, *spec[i + 1 :])):
                yield coarser


def _fewer_shardings(program):
    for v, spec in program.out_specs.items():
        yield replace(program, out_specs={other: s for other, s in program.out_specs.items() if other != v})
        yield from (replace(program, out_specs=program.out_specs | {v: s}) for s in _coarser(spec))
    for step in all_steps(program.main):
        if step.spec is not None:
            yield from (_with_step(program, step, replace(step, spec=s)) for s in [None, *_coarser(step.spec)])
    for x in program.inputs:
        if x.donated:
            yield _with_input(program, x, donated=False)
        if x.spec:
            yield from (_with_input(program, x, spec=s) for s in [(), *_coarser(x.spec)])
    specs = [*(x.spec for x in program.inputs), *(s.spec for s in all_steps(program.main)), *program.out_specs.values()]
    if len(program.mesh) == 2 and "y" not in str(specs):
        yield replace(program, mesh=program.mesh[:1])


def _plainer_inputs(program):
    for x in program.inputs:
        plain = [counting(*x.var.type), np.ones(*x.var.type)]
        if x.values.size > 4 and not any(np.array_equal(x.values, values) for values in plain):
            yield from (_with_input(program, x, values=values) for values in plain)


_SIMPLIFICATIONS = _fewer_outputs, _unsharded, _inlined, _fewer_steps, _fewer_carries, _fewer_shardings, _plainer_inputs
