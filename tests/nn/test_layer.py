import copy
import io
import pickle
import subprocess
import sys

import numpy as np
import pytest
import reference
import torch
from sklearn.datasets import load_wine

import gsom
from gsom import SOM, GsomError
from gsom.nn import SOMLayer

WINE = load_wine().data


def batches(count, rows=128, features=4, seed=0):
    return torch.randn(count, rows, features, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize(
    "settings",
    [
        {"scale": "standard"},
        {"metric": "cosine"},
        {"metric": "manhattan", "genetic": False, "drop_dead": True},
    ],
)
def test_the_layer_answers_as_its_map_does_and_converts_back(settings):
    som = SOM((9, 8), **settings).fit(WINE[::2])
    X = WINE[1:121:2].copy()
    X[::4, 3], X[7] = np.nan, np.nan
    layer, expected = som.to_module(), som.match(X)
    quantized, bmu, distance = layer(torch.tensor(X).view(6, 10, 13))
    np.testing.assert_array_equal(bmu.view(-1), expected.neuron)
    np.testing.assert_allclose(distance.view(-1), expected.distance, rtol=1e-6)
    codes = np.where(expected.neuron[:, None] >= 0, som.weights_[expected.neuron], np.nan)
    np.testing.assert_allclose(quantized.view(60, 13), codes, rtol=1e-12)
    np.testing.assert_array_equal(layer.to_som().predict(X), expected.neuron)


def test_gradients_and_losses_are_those_of_their_formulas():
    layer = SOMLayer((3, 4), 4, topology="hexagonal")
    layer(batches(1)[0])
    x = batches(1, 30, seed=1)[0].double().requires_grad_()
    quantized, bmu, distance = layer.eval()(x)
    codes = layer.weights[bmu]
    assert torch.equal(quantized, codes)
    assert torch.equal(torch.autograd.grad((quantized * codes).sum(), x, retain_graph=True)[0], codes)
    away = (x - codes).detach()
    torch.testing.assert_close(
        torch.autograd.grad(distance.sum(), x)[0], away / away.norm(dim=1, keepdim=True)
    )
    torch.testing.assert_close(layer.commitment_loss(x, bmu), away.square().mean())
    adjacent = layer.grid.squared_distance(bmu[:, None], torch.arange(12)) == 1
    squares = (x[:, None] - layer.weights).square().mean(2)
    torch.testing.assert_close(layer.neighborhood_loss(x, bmu), squares[adjacent].mean())
    on_code = layer.weights[:2].clone().requires_grad_()
    assert torch.autograd.grad(layer(on_code).distance.sum(), on_code)[0].eq(0).all()


@pytest.mark.parametrize(("update_every", "drift"), [(1, 10), (None, 3)])
def test_it_learns_an_ordered_codebook_with_no_dead_code_while_the_input_drifts(update_every, drift):
    layer, stream = SOMLayer((8, 8), 2, update_every=update_every), batches(400, 128, 2)
    for step, batch in enumerate(stream):
        layer(batch + min(step / 100, 1) * drift)
    fresh = batches(1, 4000, 2, seed=1)[0] + drift
    figures, fitted = (
        layer.to_som().quality(fresh),
        SOM((8, 8)).fit(stream.flatten(0, 1) + drift).quality(fresh),
    )
    assert figures["dead_neurons"] == 0
    assert figures["quantization_error"] < 1.15 * fitted["quantization_error"]
    assert figures["topographic_error"] < 0.15


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_results_keep_the_inputs_dtype_under_a_cast_and_autocast(dtype):
    layer, x = SOMLayer((3, 3), 4).to(dtype), batches(2).to(dtype)
    with torch.autocast("cpu", torch.bfloat16):
        layer(x[0])
        weights, (quantized, bmu, distance) = layer.weights.clone(), layer(x[1])
    assert (quantized.dtype, distance.dtype, weights.dtype) == (dtype, dtype, torch.float64)
    np.testing.assert_array_equal(bmu, reference.distances(x[1].double().numpy(), weights.numpy()).argmin(1))


def test_a_saved_state_goes_on_as_the_layer_does():
    stream, layer, again = batches(24), *(SOMLayer((4, 4), 4, update_every=3) for _ in range(2))
    for batch in stream[:12]:
        layer(batch)
    torch.save(layer.state_dict(), file := io.BytesIO())
    again.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    twins = again, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))
    for each in (layer, *twins):
        for batch in stream[12:]:
            each(batch + 1)
    for twin in twins:
        torch.testing.assert_close(twin.state_dict(), layer.state_dict(), rtol=1e-9, atol=1e-9)


def test_evaluation_an_empty_batch_and_a_refused_one_change_nothing():
    layer, x = SOMLayer((3, 3), 4), batches(1)[0]
    layer(x)
    before = copy.deepcopy(layer.state_dict())
    assert layer(x[:0]).quantized.shape == (0, 4)
    for bad, cause in ((x.index_fill(0, torch.tensor(5), torch.inf), "row 5"), (x[:, :3], r"\(\.\.\., 4\)")):
        with pytest.raises(GsomError, match=cause):
            layer(bad)
    layer.eval()(x + 5)
    torch.testing.assert_close(layer.state_dict(), before, rtol=0, atol=0)


def test_a_compiled_loss_takes_a_grid_that_a_fit_has_used():
    gsom.SOM((3, 11)).fit(torch.randn(300, 4, generator=torch.Generator().manual_seed(0)))
    layer, x = SOMLayer((3, 11), 4).eval(), next(iter(batches(1))).requires_grad_()
    loss = torch.compile(layer.neighborhood_loss, fullgraph=True, backend="aot_eager")
    gradients = [torch.autograd.grad(each(x, layer(x).bmu), x) for each in (loss, layer.neighborhood_loss)]
    torch.testing.assert_close(*gradients)


def test_a_compiled_network_is_one_graph_and_learns_the_same():
    def run(wrap):
        layer, found = SOMLayer((3, 3), 4), []

        def step(x):
            quantized, bmu, _ = layer(2 * x)
            return quantized.square().sum() + layer.commitment_loss(x, bmu) + layer.neighborhood_loss(x, bmu)

        step = wrap(step)
        for x in batches(4):
            found.append(torch.autograd.grad(step(x.requires_grad_()), x)[0])
        return found, layer.weights

    compiled = run(lambda step: torch.compile(step, fullgraph=True, backend="aot_eager"))
    torch.testing.assert_close(compiled, run(lambda step: step))


RANK = """
import sys, torch, torch.distributed as dist
from gsom.nn import SOMLayer
rank, folder = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
torch.manual_seed(rank)
layer = SOMLayer((4, 4), 2)
network = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(torch.nn.PReLU(init=1), layer))
for step in range(20):
    x = torch.randn(50 + 20 * rank, 2) + 10 * rank
    x[0, 0] = torch.nan if step == rank + 3 else 0
    network(x).quantized.sum().backward()
torch.save(layer.weights, f"{folder}/{rank}.pt")
dist.destroy_process_group()
"""


def test_ranks_learn_one_codebook_from_all_their_rows(tmp_path):
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, str(rank), tmp_path]) for rank in (0, 1)]
    assert [rank.wait(300) for rank in ranks] == [0, 0]
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    assert torch.equal(first, second)
    assert min((first.sum(1) < 4).sum(), (first.sum(1) > 16).sum()) >= 4


def test_on_a_gpu_it_learns_and_answers_there(cuda):
    layer, stream = SOMLayer((4, 4), 4).to(cuda), batches(12).to(cuda)
    for batch in stream:
        layer(batch)
    quantized, bmu, distance = layer.eval()(stream[0])
    assert {quantized.device, bmu.device, distance.device} == {cuda}
    np.testing.assert_array_equal(bmu.cpu(), layer.to_som().predict(stream[0].cpu()))
    assert layer.commitment_loss(stream[0], bmu).item() == pytest.approx(
        distance.square().mean().item() / 4, rel=1e-5
    )
