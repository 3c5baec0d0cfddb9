"""SOMLayer beside vector-quantize-pytorch, as the bottleneck of a small autoencoder of handwritten digits."""

import copy
import math
import statistics
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from vector_quantize_pytorch import VectorQuantize

from benchmarks._common import parser, print_header, print_machine, print_row, seconds
from gsom.nn import SOMLayer

TOKENS, FEATURES, BATCH, COMMITMENT = 8, 8, 64, 0.25
RESTARTS = {"kmeans_init": True, "dead_code_threshold_ratio": 0.1}
PEER_SETTINGS = {
    "defaults": {},
    "k-means start, restarts": {**RESTARTS, "rotation_trick": False},
    "the same, decay 0.95": {**RESTARTS, "rotation_trick": False, "decay": 0.95},
    "the same, rotation trick": {**RESTARTS, "decay": 0.95},
}


class Ours(nn.Module):
    """Gives what the peer gives: the codes, their numbers and the commitment loss."""

    def __init__(self, codes: int, **settings: float) -> None:
        super().__init__()
        self.layer = SOMLayer((math.isqrt(codes), math.isqrt(codes)), FEATURES, **settings)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        quantized, bmu, _ = self.layer(x)
        return quantized, bmu, COMMITMENT * self.layer.commitment_loss(x, bmu)


def train(make: Callable[[], nn.Module], codes: int, images: Tensor, steps: int, seed: int) -> tuple:
    """The error on unseen images, the dead codes, and one training step of the quantizer alone."""
    torch.manual_seed(seed)
    unseen, seen = images[torch.randperm(len(images))].tensor_split([len(images) // 5])
    pixels, device = images.shape[1], images.device
    encoder = nn.Sequential(
        nn.Linear(pixels, 96),
        nn.GELU(),
        nn.Linear(96, TOKENS * FEATURES),
        nn.Unflatten(1, (TOKENS, FEATURES)),
    ).to(device)
    decoder = nn.Sequential(nn.Flatten(), nn.Linear(TOKENS * FEATURES, 96), nn.GELU(), nn.Linear(96, pixels))
    quantizer, decoder = make().to(device), decoder.to(device)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        batch = seen[torch.randint(len(seen), (BATCH,))]
        quantized, _, loss = quantizer(encoder(batch))
        optimizer.zero_grad()
        (nn.functional.mse_loss(decoder(quantized), batch) + loss).backward()
        optimizer.step()
        schedule.step()
    timed = copy.deepcopy(quantizer)
    with torch.no_grad():
        error = nn.functional.mse_loss(decoder(quantizer.eval()(encoder(unseen))[0]), unseen)
        dead = codes - len(quantizer(latent := encoder(seen))[1].unique())

    def steps_of_the_layer() -> None:
        for x in latent[: 16 * BATCH].split(BATCH):
            quantized, _, loss = timed(x.detach().requires_grad_())
            (quantized.sum() + loss).backward()

    return float(error), dead, seconds(steps_of_the_layer) / 16


def main() -> None:
    options = parser(__doc__, data=True)
    options.add_argument("--codes", type=int, nargs="+", default=[64, 1024])
    options.add_argument("--steps", type=int, default=1000)
    options.add_argument("--seeds", type=int, default=3)
    options.add_argument("--only", default="", help="run the quantizers whose name holds this text")
    asked = options.parse_args()
    with np.load(asked.data / "mnist_5k.npz") as file:
        images = torch.tensor(file["X"] / 255, dtype=torch.float32, device=asked.device)
    images = nn.functional.avg_pool2d(images.view(-1, 1, 28, 28), 2).flatten(1)
    print_header("codes", "quantizer", "unseen error", "dead codes", "ms a step")
    for codes in asked.codes:
        peer = partial(VectorQuantize, FEATURES, codes, commitment_weight=COMMITMENT)
        makers = {
            "SOMLayer": partial(Ours, codes),
            "SOMLayer, topology_weight=0": partial(Ours, codes, topology_weight=0),
        }
        makers |= {f"peer, {name}": partial(peer, **settings) for name, settings in PEER_SETTINGS.items()}
        for name, make in makers.items():
            if asked.only in name:
                runs = [train(make, codes, images, asked.steps, seed) for seed in range(asked.seeds)]
                error, dead, step = map(statistics.mean, zip(*runs, strict=True))
                print_row(codes, name, error, float(dead), 1000 * step)
    print_machine(asked.device)


if __name__ == "__main__":
    main()
