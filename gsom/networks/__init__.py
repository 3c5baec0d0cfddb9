"""Genetic start and gradient finish for any module, and the classic learning rules."""

from gsom.networks.genome import Genome
from gsom.networks.hybrid import Training, genetic_start, gradient_finish, train
from gsom.networks.rules import (
    hebb_step,
    instar_step,
    oja_step,
    outstar_step,
    perceptron_output,
    perceptron_step,
)

__all__ = [
    "Genome",
    "Training",
    "genetic_start",
    "gradient_finish",
    "hebb_step",
    "instar_step",
    "oja_step",
    "outstar_step",
    "perceptron_output",
    "perceptron_step",
    "train",
]
