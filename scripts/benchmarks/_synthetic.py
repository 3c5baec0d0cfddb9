"""Large tables made on the spot."""

import torch


def curved_clusters(rows: int, features: int, device: str, seed: int = 0) -> torch.Tensor:
    """Standardised float32 rows: 40 clusters in 6 dimensions, bent into `features` dimensions, plus noise."""
    generator = torch.Generator(device).manual_seed(seed)

    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(shape, device=device, generator=generator)

    centres, bend, spread = 1.5 * normal(40, 6), normal(6, 32) / 3, normal(32, features)
    cluster = torch.randint(len(centres), (rows,), device=device, generator=generator)
    hidden = centres[cluster].add_(normal(rows, 6), alpha=0.5)
    table = normal(rows, features).mul_(0.3).addmm_(hidden.mm(bend).tanh_(), spread)
    return table.sub_(table.mean(0)).div_(table.std(0))
