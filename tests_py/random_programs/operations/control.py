"""Loops and branches. Their bodies are drawn from the other operations, and return tuples."""

import numpy as np

from ..dtypes import BOOL, array, is_number, require
from .elementwise import compare
from .table import has_axes, operation

MOST_TRIPS = 40


def looped(test, body, *state):
    for _ in range(MOST_TRIPS):
        if not test(*state)[0]:
            return state
        state = body(*state)
    return require(False)


def in_both(spelling):
    return [spelling.replace("@", module) for module in ("lax", "ga")]


def loop_in(module):
    return lambda test, body, *state: f"{module}.while_loop(lambda s: {test}(*s)[0], lambda s: {body}(*s), {state})"


@operation(looped, loop_in("lax"), loop_in("ga"), weight=4, is_tuple=True)
def while_(d, x):
    """A counter, then one or two arrays. The compiler can count the trips unless a bound or the data hides them."""
    dtype, step = d.index_dtype(), d.choice([1, 1, 1, 2, 3, 8, -1, -1, -2, -5])
    start = d.choice([0, 0, d.randint(-6, 12), d.randint(100, 127)]) + (20 if dtype.kind == "u" and step < 0 else 0)
    stop = start + step * d.choice([0, 0, 1, 1, 2, 3, 5]) + d.choice([0, d.randint(-abs(step), abs(step))])
    relation = d.choice(["<", "<", "<=", "!="] if step > 0 else [">", ">", ">=", "!="])

    def number(n, hidden=0.0):
        return (d.input if d.chance(hidden) else d.constant)(array([n], (), dtype))

    def test(i, carry, *_):
        if d.chance(0.8):
            more = d.add("compare", [i, number(stop, 0.2)], {"relation": relation})
        else:
            mirrored = relation.translate(str.maketrans("<>", "><"))
            more = d.add("compare", [number(stop, 0.2), i], {"relation": mirrored})
        if d.chance(0.2):
            more = d.add("and", [more, predicate(d, carry)])
        return [more]

    def body(i, *carries):
        changed = [changes(d, carry, i) for carry in carries]
        if len(changed) == 2 and changed[0].type == changed[1].type:
            changed = d.shuffled(changed)
        following = d.add("subtract", [i, number(-step)]) if d.chance(0.2) else d.add("add", [i, number(step)])
        return [following, *changed]

    state = [number(start, 0.15), x, *([d.choice([x, d.choice(d.visible)])] if d.chance(0.3) else [])]
    return state, {}, d.body(test, state), d.body(body, state)


def predicate(d, x):
    mask = d.add("compare", *compare(d, x))
    if not mask.ndim:
        return mask
    return d.add(d.choice(["any", "all"]), [mask], {"axis": tuple(range(mask.ndim)), "keepdims": False})


def changes(d, x, addend=None):
    """A value of the same type, a few operations on."""
    if addend and is_number(x) and d.chance(0.3):
        x = d.add("add", [x, addend if addend.dtype == x.dtype else d.add("convert", [addend], {"dtype": x.dtype})])
    elif d.chance(0.3):
        d.extend(x)
    for _ in range(d.randint(1, 2)):
        x = d.extend(x, keeping_type=True)
    return x


@operation(lambda yes, no, p: yes() if p else no(), *in_both("@.cond({2}, {0}, {1})"), weight=1.5, is_tuple=True)
def cond(d, x):
    chosen = predicate(d, x) if d.chance(0.5) else d.operand((), BOOL)
    branches = [d.body(lambda: [changes(d, x)]), d.body(lambda: [changes(d, x) if d.chance(0.6) else x])]
    return [chosen], {}, *d.shuffled(branches)


def scanned(body, carry, rows, reverse):
    outputs, order = [], slice(None, None, -1 if reverse else 1)
    for row in rows[order]:
        carry, output = body(carry, np.asarray(row))
        outputs.append(output)
    return carry, np.stack(outputs[order])


@operation(scanned, *in_both("@.scan({0}, {1}, {2}, reverse={reverse})"), takes=has_axes, weight=1.5, is_tuple=True)
def scan(d, x):
    require(x.shape[0] <= MOST_TRIPS)

    def body(carry, row):
        mixed = d.add("add" if is_number(row) else "xor", [carry, row])
        following = changes(d, mixed) if d.chance(0.6) else mixed
        return [following, d.choice([carry, following, d.extend(mixed)])]

    first = d.operand(x.shape[1:], x.dtype)
    return [first, x], {"reverse": d.chance(0.3)}, d.body(body, [first, first])
