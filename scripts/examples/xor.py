"""Genetic start, gradient finish: a 2-2-1 network learns XOR."""

import torch
from torch import nn

from gsom import networks

inputs = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])
targets = torch.tensor([[0.0], [1], [1], [0]])

torch.manual_seed(0)
network = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1))
training = networks.train(network, nn.BCEWithLogitsLoss(), inputs, targets, steps=100, learning_rate=0.1)

print(f"loss {-training.start.best_fitness:.4f} after evolution, {training.losses.min():.4f} after descent")
print("outputs", (network(inputs) > 0).flatten().int().tolist())
