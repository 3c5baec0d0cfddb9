"""The classic learning rules, each as one step that returns new weights.

Weights are `(..., inputs, outputs)`, and leading dimensions are independent networks. A step takes rows
`(..., rows, inputs)` and applies the mean of their updates, so one row gives the rule as it is printed.
"""

from torch import Tensor

from gsom.errors import InputError, require_number


def perceptron_output(weights: Tensor, thresholds: Tensor, inputs: Tensor) -> Tensor:
    """Give a perceptron's answers.

    Args:
        weights: `(..., inputs, outputs)`. Leading dimensions are independent networks.
        thresholds: `(..., outputs)`.
        inputs: `(..., rows, inputs)`.

    Returns:
        `(..., rows, outputs)`: 1 where the weighted sum is above the threshold, and else 0.

    Examples:
        >>> import torch
        >>> perceptron_output(torch.ones(2, 1), torch.tensor([1.5]), torch.tensor([[1, 0], [1, 1]])).flatten()
        tensor([0., 1.])
    """
    net = _net(weights, inputs)
    return (net > thresholds.unsqueeze(-2)).to(net.dtype)


def perceptron_step(
    weights: Tensor, thresholds: Tensor, inputs: Tensor, targets: Tensor, *, rate: float = 1.0
) -> tuple[Tensor, Tensor]:
    """Take a step of the perceptron rule: Δw = rate·x·error, and for the threshold ΔQ = -rate·error.

    Args:
        weights: `(..., inputs, outputs)`. Leading dimensions are independent networks.
        thresholds: `(..., outputs)`.
        inputs: `(..., rows, inputs)`. The mean of the rows' updates is applied.
        targets: `(..., rows, outputs)` of 0 and 1.
        rate: The learning rate.

    Returns:
        The new weights and thresholds.

    Examples:
        >>> import torch
        >>> perceptron_step(torch.zeros(1, 1), torch.zeros(1), torch.tensor([[2]]), torch.tensor([[1]]))
        (tensor([[2.]]), tensor([-1.]))
    """
    require_number("rate", rate)
    outputs = perceptron_output(weights, thresholds, inputs)
    errors = _as_outputs("targets", targets, weights, inputs) - outputs
    return weights + rate * _correlation(inputs, errors), thresholds - rate * errors.mean(-2)


def hebb_step(weights: Tensor, inputs: Tensor, *, rate: float, outputs: Tensor | None = None) -> Tensor:
    """Take a step of Hebb's rule: Δw = rate·x·y. Weights grow without bound.

    Args:
        weights: `(..., inputs, outputs)`. Leading dimensions are independent networks.
        inputs: `(..., rows, inputs)`. The mean of the rows' updates is applied.
        rate: The learning rate.
        outputs: `(..., rows, outputs)`, y. None: the weighted sums.

    Returns:
        The new weights.

    Examples:
        >>> import torch
        >>> hebb_step(torch.ones(1, 1), torch.tensor([[2.0]]), rate=0.5)
        tensor([[3.]])
    """
    require_number("rate", rate)
    active = _net(weights, inputs) if outputs is None else _as_outputs("outputs", outputs, weights, inputs)
    return weights + rate * _correlation(inputs, active)


def oja_step(weights: Tensor, inputs: Tensor, *, rate: float) -> Tensor:
    """Take a step of Oja's rule: Δw = rate·y·(x - y·w).

    On centred rows, each output's weights tend to the first principal component.

    Args:
        weights: `(..., inputs, outputs)`. Leading dimensions are independent networks.
        inputs: `(..., rows, inputs)`. The mean of the rows' updates is applied.
        rate: The learning rate.

    Returns:
        The new weights.

    Examples:
        >>> import torch
        >>> oja_step(torch.tensor([[2.0]]), torch.ones(1, 1), rate=0.125)
        tensor([[1.2500]])
    """
    require_number("rate", rate)
    net = _net(weights, inputs)
    return weights + rate * (_correlation(inputs, net) - weights * net.square().mean(-2, keepdim=True))


def instar_step(weights: Tensor, inputs: Tensor, outputs: Tensor, *, rate: float) -> Tensor:
    """Take a step of Grossberg's instar rule: Δw = rate·y·(x - w).

    The weights into an output tend to the mean input while it is active.

    Args:
        weights: `(..., inputs, outputs)`. Leading dimensions are independent networks.
        inputs: `(..., rows, inputs)`. The mean of the rows' updates is applied.
        outputs: `(..., rows, outputs)`, y.
        rate: The learning rate.

    Returns:
        The new weights.

    Examples:
        >>> import torch
        >>> instar_step(torch.zeros(1, 1), torch.tensor([[4.0]]), torch.ones(1, 1), rate=0.5)
        tensor([[2.]])
    """
    require_number("rate", rate)
    active = _as_outputs("outputs", outputs, weights, inputs)
    return weights + rate * (_correlation(inputs, active) - weights * active.mean(-2, keepdim=True))


def outstar_step(weights: Tensor, inputs: Tensor, outputs: Tensor, *, rate: float) -> Tensor:
    """Take a step of Grossberg's outstar rule: Δw = rate·x·(y - w).

    The weights out of an input tend to the mean output while it is active.

    Args:
        weights: `(..., inputs, outputs)`. Leading dimensions are independent networks.
        inputs: `(..., rows, inputs)`. The mean of the rows' updates is applied.
        outputs: `(..., rows, outputs)`, y.
        rate: The learning rate.

    Returns:
        The new weights.

    Examples:
        >>> import torch
        >>> outstar_step(torch.zeros(1, 1), torch.ones(1, 1), torch.tensor([[4.0]]), rate=0.5)
        tensor([[2.]])
    """
    wanted = _as_outputs("outputs", outputs, weights, inputs)
    return instar_step(weights.mT, wanted, inputs, rate=rate).mT


def _net(weights: Tensor, inputs: Tensor) -> Tensor:
    _require_fit(weights, inputs)
    return inputs.to(weights.dtype) @ weights


def _correlation(inputs: Tensor, outputs: Tensor) -> Tensor:
    return inputs.to(outputs.dtype).mT @ outputs / inputs.shape[-2]


def _require_fit(weights: Tensor, inputs: Tensor) -> None:
    if weights.ndim < 2 or not weights.is_floating_point():
        found = f"{weights.dtype} {tuple(weights.shape)}"
        raise InputError(f"weights must be floats of shape (..., inputs, outputs), not {found}")
    if inputs.ndim < 2 or inputs.shape[-2] == 0 or inputs.shape[-1] != weights.shape[-2]:
        raise InputError(
            f"inputs must have shape (..., rows, {weights.shape[-2]}), not {tuple(inputs.shape)}"
        )


def _as_outputs(name: str, outputs: Tensor, weights: Tensor, inputs: Tensor) -> Tensor:
    _require_fit(weights, inputs)
    rows, width = inputs.shape[-2], weights.shape[-1]
    if outputs.shape[-2:] != (rows, width):
        raise InputError(f"{name} must have shape (..., {rows}, {width}), not {tuple(outputs.shape)}")
    return outputs.to(weights.dtype)
