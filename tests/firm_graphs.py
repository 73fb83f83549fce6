"""Two factors whose second's levels are joined as a given graph: one worker to each edge."""

import numpy as np

from glmkit.linalg.absorption import Absorbed


def _chain(random, size):
    return np.arange(size - 1), np.arange(1, size)


def _tree(random, size):
    later = np.arange(1, size)
    return (later * random.random(size - 1) ** 0.1).astype(int), later


def _grid(random, size):
    side = int(size**0.5)
    cells = np.arange(side * side).reshape(side, side)
    return np.r_[cells[1:].ravel(), cells[:, 1:].ravel()], np.r_[
        cells[:-1].ravel(), cells[:, :-1].ravel()
    ]


def _expander(random, size):
    return random.integers(size, size=(2, 5 * size))


def _barely_joined(random, size):
    half = _expander(random, size // 2)
    return np.hstack([half, half + size // 2, [[half[0, 0]], [half[0, 0] + size // 2]]])


def _core_with_arms(random, size):
    outer = np.arange(size // 2, size)
    inner = np.where(outer % (size // 20) == 0, outer - size // 2, outer - 1)
    return np.hstack([_expander(random, size // 2), [inner, outer]])


def _small_world(random, size):
    return np.hstack([_chain(random, size), random.integers(size, size=(2, size // 50))])


def _islands(random, size):
    return random.integers(size, size=(2, size * 6 // 10))


GRAPHS = {
    graph.__name__[1:]: graph
    for graph in (
        _chain,
        _tree,
        _grid,
        _expander,
        _barely_joined,
        _core_with_arms,
        _small_world,
        _islands,
    )
}


def workers_and_firms(name, random, size):
    """Each worker has two rows at each of two firms."""
    first, second = GRAPHS[name](random, size)
    firms = random.permutation(size)[np.column_stack([first, first, second, second]).ravel()]
    return [Absorbed(np.repeat(np.arange(len(first)), 4), len(first)), Absorbed(firms, size)]
