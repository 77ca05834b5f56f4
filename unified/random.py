"""Random numbers from the default generator, which starts from seed 0."""

from unified.ops.random import Generator

default_generator = Generator()
seed = default_generator.seed
uniform = default_generator.uniform
normal = default_generator.normal
randint = default_generator.randint
bernoulli = default_generator.bernoulli
categorical = default_generator.categorical
permutation = default_generator.permutation

__all__ = [
    "Generator",
    "bernoulli",
    "categorical",
    "default_generator",
    "normal",
    "permutation",
    "randint",
    "seed",
    "uniform",
]
