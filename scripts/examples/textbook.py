"""The textbook's genetic algorithm: find the 12-bit chromosome with the most ones."""

import torch

from gsom import ga

ROWS = (
    "111001100101 001100111010 011101110011 001000101000 010001100100 010011000101 101011011011 000010111100"
)


def ones(chromosomes: torch.Tensor) -> torch.Tensor:
    return chromosomes.sum(-1)


def text(chromosome: torch.Tensor) -> str:
    return "".join(str(int(bit)) for bit in chromosome)


population = torch.tensor([[bit == "1" for bit in row] for row in ROWS.split()])
for chromosome, share in zip(population, ga.roulette_probabilities(ones(population)), strict=True):
    print(f"{text(chromosome)}  fitness {ones(chromosome)}  share {share:.2%}")

spins = torch.tensor([79, 44, 9, 74, 44, 86, 48, 23]) / 100
print("the spins pick", (ga.spin_wheel(ones(population), spins) + 1).tolist())
print("2 and 7 crossed after bit 4:", *map(text, ga.cross_at(population[1], population[6], 4)))

result = ga.evolve(
    ones, ga.Bits(12), initial=population, selection="roulette", crossover="one_point", target=12
)
print(f"best {text(result.best)} in generation {result.generations}")
