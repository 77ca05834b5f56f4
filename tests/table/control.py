"""Branches and loops, against Python's own."""

import numpy as np

import unified as un
from tests.table.row import integers, real, row


def python_scan(fn, carry, xs, reverse=False, stack=np.stack):
    ys = []
    for x in xs[::-1] if reverse else xs:
        carry, y = fn(carry, x)
        ys.append(y)
    return carry, stack(ys[::-1] if reverse else ys)


def python_cond(pred, if_true, if_false, *operands):
    return (if_true if pred else if_false)(*operands)


def python_while(test, body, carry, max_steps=None):
    while test(carry):
        carry = body(carry)
    return carry


def recurrent(xp, scan, cond, while_loop):
    def fn(w, h, xs):
        def step(h, x):
            return xp.tanh(w @ h + x), xp.sin(h * x).sum()

        return scan(step, h, xs, reverse=True)

    return fn


def loop_in_loop(xp, scan, cond, while_loop):
    def fn(w, h, xs):
        def inner(total, x):
            return cond(x > 0, lambda t: xp.sin(t * x), lambda t: t + x * w[0, 0], total), total

        return scan(lambda h, row: (w @ scan(inner, h, row)[0], h), h, xs)

    return fn


def halving(xp, scan, cond, while_loop, max_steps=20):
    def fn(w, h):
        def halve(h):
            return (xp.sin(w @ h) / 4 + h) / 2

        return while_loop(lambda h: (h * h).sum() > 0.01, halve, h, max_steps)

    return fn


def unbounded(*functions):
    return halving(*functions, max_steps=None)


def looking_up(xp, scan, cond, while_loop):
    return lambda table, ids: scan(lambda h, i: (h * table[i], h), table[0], ids)


def branching(xp, scan, cond, while_loop):
    return lambda x, w: cond(x[0] > 0, lambda: xp.exp(x * w), lambda: x * (w @ w))


def both(make, *makers):
    ours = make(un, un.scan, un.cond, un.while_loop)
    return row(make.__name__, ours, make(np, python_scan, python_cond, python_while), *makers)


ROWS = [
    both(recurrent, real(3, 3), real(3), real(4, 3)),
    both(loop_in_loop, real(3, 3), real(3), real(4, 3)),
    both(halving, real(3, 3), real(3)),
    both(unbounded, real(3, 3), real(3)),
    both(looking_up, real(3, 3), integers(-3, 3, 4)),
    both(branching, real(3), real(3)),
]
