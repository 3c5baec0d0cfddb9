"""Every estimator under CUDA's rules: on a real GPU if there is one, and else on the stand-in."""

import inspect
import pickle
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from reference import blobs
from sklearn.base import is_classifier, is_regressor

import gsom
from gsom import chunks, ga, memory
from gsom.estimators.base import Estimator

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X = blobs(2200, 4, centres=3)
HOLED = np.where(np.random.default_rng(0).random(X.shape) < [0, 0.1, 0.1, 0.1], np.nan, X)
WEIGHT = np.random.default_rng(1).uniform(0.5, 2, len(X))
MAP = {"shape": (4, 4), "scale": "standard"}
ESTIMATORS = {
    "SOM": {**MAP, "drop_dead": True, "topology": "hexagonal"},
    "SOMClassifier": MAP,
    "SOMRegressor": MAP,
    "SOMAnomalyDetector": MAP,
    "FuzzyCMeans": {"possibilistic": True, "max_iter": 5},
    "EvolvingFuzzyKohonen": {},
}


def fitted(name, rows, device, **changes):
    model = getattr(gsom, name)(**ESTIMATORS[name] | changes, device=device)
    target = (X[:, 0] > 0).astype(int) if is_classifier(model) else X[:, 1] if is_regressor(model) else None
    weighted = "sample_weight" in inspect.signature(model.fit).parameters
    return model.fit(rows, target, **{"sample_weight": WEIGHT} if weighted else {})


def answers(model, rows):
    """What each public method that takes only rows, and does not train, gives."""
    for name in dir(type(model)):
        if name.startswith(("_", "fit", "partial_fit", "follow")) or not callable(getattr(type(model), name)):
            continue
        if hasattr(model, name):
            given = inspect.signature(getattr(model, name)).parameters.values()
            if [each.name for each in given if each.default is each.empty] == ["X"]:
                yield name, getattr(model, name)(rows)


def on_host(answer):
    if isinstance(answer, dict | tuple):
        return [on_host(part) for part in (answer.values() if isinstance(answer, dict) else answer)]
    return answer.numpy(force=True) if isinstance(answer, torch.Tensor) else answer


@contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def test_no_estimator_is_left_out():
    kinds = {name: getattr(gsom, name) for name in gsom.__all__}
    ours = {name for name, kind in kinds.items() if isinstance(kind, type) and issubclass(kind, Estimator)}
    assert ours == set(ESTIMATORS)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_model_of_a_cuda_tensor_answers_as_its_copy_on_the_cpu_does(cuda, name):
    rows = torch.tensor(HOLED, device=cuda)
    with deterministic():
        model = fitted(name, rows, "auto")
        found = dict(answers(model, rows[:200]))
    assert str(model.device_) == ("cpu" if name == "EvolvingFuzzyKohonen" else "cuda:0")
    assert found["predict"].device == cuda

    pickled = pickle.dumps(model)  # the stand-in refuses to pickle a tensor on a GPU
    assert b"cuda:0" not in pickled
    for method, expected in answers(pickle.loads(pickled).set_params(device="cpu"), HOLED[:200]):
        if method == "explain":
            assert found[method] == expected
        elif method == "cluster_stability":  # it trains, and each device draws its own numbers
            np.testing.assert_allclose(on_host(found[method]), expected, atol=0.1)
        else:
            np.testing.assert_allclose(on_host(found[method]), on_host(expected), 1e-6, 1e-9, err_msg=method)


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if name != "EvolvingFuzzyKohonen"])
def test_free_memory_changes_no_bit_and_no_sum_is_in_any_order(stand_in, monkeypatch, name):
    monkeypatch.setitem(chunks._CELLS, True, 2**15)
    monkeypatch.setitem(chunks._CELLS_IN_CACHE, True, 2**12)
    results = []
    for stand_in.free_bytes in (2**34, 2**10):
        model = fitted(name, X, "cuda:1")
        results.append(model.transform(X) if hasattr(model, "transform") else model.som_.weights_)
        results.append(model.score_samples(X) if hasattr(model, "score_samples") else model.predict(X))
    assert not memory.fits(torch.from_numpy(X), model.device_)
    np.testing.assert_equal(results[:2], results[2:])
    assert not stand_in.counts["unordered"]


@pytest.mark.parametrize(
    "settings",
    [
        {"metric": "cosine", "scale": "robust", "feature_weights": [1, 2, 0, 1]},
        {"metric": "manhattan", "init": "sample", "neighborhood": "mexican_hat", "toroidal": True},
        {"population": 2, "init": X[:3]},
        {"shape": None, "target_error": 0.1, "max_neurons": 22},
        {"algorithm": "online", "epochs": 2},
        {**gsom.SOM.published((3, 3), 1, population=2).get_params(), "device": "cuda"},
    ],
    ids=["cosine", "manhattan", "population", "growth", "online", "published"],
)
def test_each_way_to_train_is_as_good_as_on_the_cpu(cuda, settings):
    maps = [gsom.SOM(**{**MAP, **settings, "device": where}) for where in (cuda, "cpu")]
    errors = [som.fit(HOLED, sample_weight=WEIGHT).quantization_error(HOLED) for som in maps]
    assert maps[0].device_ == cuda
    assert errors[0] < 1.3 * errors[1]


def test_distant_groups_and_wild_cells(cuda):
    rows = X + 1e5 * (np.arange(len(X)) % 2)[:, None]
    rows[7, 0] = 1e20
    with warnings.catch_warnings(action="ignore"), deterministic():
        som = gsom.SOM((4, 4), device=cuda).fit(rows)
    assert som.quantization_error(rows[10:]) < 3


@pytest.mark.parametrize("name", ["SOM", "SOMAnomalyDetector", "EvolvingFuzzyKohonen"])
def test_batches_of_a_stream(cuda, name):
    model = getattr(gsom, name)(**{"shape": (4, 4)} if "SOM" in name else {})
    for start, stop in ((0, 3), (3, 9), (9, 400), (400, 900)):
        model.partial_fit(torch.tensor(X[start:stop], device=cuda))
    assert model.predict(torch.tensor(X[:50], device=cuda)).device == cuda
    assert model.device_.type in ("cpu", "cuda")


def test_a_resumed_fit_is_the_unbroken_one(cuda, tmp_path):
    class Stop(gsom.Listener):
        def record(self, record):
            if record.step == 7:
                raise KeyboardInterrupt

    som, checkpoint = gsom.SOM((4, 4), device=cuda), gsom.Checkpoint(tmp_path / "fit")
    with pytest.raises(KeyboardInterrupt):
        som.fit(X, listeners=[checkpoint, Stop()])
    np.testing.assert_array_equal(som.fit(X, listeners=[checkpoint]).weights_, som.fit(X).weights_)


@pytest.mark.parametrize("encoding", [ga.Bits(20), ga.Reals(4, -1, 1), ga.BinaryReals(3, -1, 1)], ids=repr)
@pytest.mark.parametrize("selection", ["tournament", "roulette"])
def test_the_genetic_algorithm(cuda, encoding, selection):
    def fitness(population):
        assert population.device == cuda
        return population.double().sum(-1)

    first, last = (
        ga.evolve(fitness, encoding, population=32, generations=count, selection=selection, device=cuda)
        for count in (1, 12)
    )
    assert float(last.fitness.mean()) > float(first.fitness.mean())


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_default_device_changes_nothing(name, tmp_path):
    expected = fitted(name, X, "cpu").predict(X)
    with torch.device("meta"):  # like CUDA, a device on which a tensor made for the CPU would be of no use
        fitted(name, X, "cpu").save(tmp_path / "model")
        found = dict(answers(gsom.load(tmp_path / "model").set_params(device="cpu"), X))
    np.testing.assert_array_equal(found["predict"], expected)
