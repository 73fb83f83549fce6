"""What every fit that is made of a kernel's values saves."""

from glmkit.kernel_methods.space import Expansion, Space
from glmkit.kernels import Points
from glmkit.sources.model_data import ModelData
from glmkit.sources.text import TextData
from glmkit.storage.kernels import kernel_facts, read_kernel
from glmkit.storage.record import Facts, Record


def space_facts(space: Space) -> Facts:
    return {
        "function": kernel_facts(space.kernel),
        "centres": space.centre,
        "spreads": space.spread,
        "chosen_width": space.width,
    }


def read_space(record: Record, data: ModelData) -> Space:
    kernel, width = read_kernel(record["function"]), record["chosen_width"].maybe(Record.number)
    if kernel.reads_text != isinstance(data, TextData):
        raise record["function"].wrong("a kernel for the design's variables")
    centre, spread = (record[key].floats(data.design.size) for key in ("centres", "spreads"))
    return Space(kernel if width is None else kernel.with_width(width), centre, spread, width)


def expansion_facts(expansion: Expansion) -> Facts:
    return {
        "landmarks": expansion.landmarks.numbers,
        "landmark_texts": expansion.landmarks.text,
        "coefficients": expansion.coefficients,
        "constants": expansion.intercepts,
    }


def read_expansion(record: Record, space: Space, functions: int) -> Expansion:
    numbers = record["landmarks"].floats(None, len(space.centre))
    text = record["landmark_texts"].texts(len(numbers)) if space.kernel.reads_text else None
    coefficients = record["coefficients"].floats(len(numbers), functions)
    intercepts = record["constants"].floats(functions)
    return Expansion(space, Points(numbers, text), coefficients, intercepts)
