import io

import numpy as np
import pytest
import torch
from sklearn.datasets import load_wine

import gsom

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")

X, Y = load_wine(return_X_y=True)
X[:, 4] = np.exp(3 * np.random.default_rng(0).normal(size=len(X)))  # a heavy tail


def served(module, rows):
    """The outputs of the module itself, of `torch.export` and of ONNX Runtime, exported for other rows."""
    example, any_size = (torch.tensor(rows[:3]),), ({0: torch.export.Dim("rows")},)
    program = torch.export.export(module, example, dynamic_shapes=any_size)
    torch.export.save(program, io.BytesIO())  # which refuses outputs of a class that only gsom knows
    model = torch.onnx.export(program, dynamo=True, verbose=False).model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(model)
    for run in (module, program.module()):
        found = run(torch.tensor(rows))
        yield [part.numpy() for part in (found if isinstance(found, tuple) else [found])]
    yield session.run(None, {session.get_inputs()[0].name: rows})


def unseen(rows):
    rows = rows[1::2].copy()
    rows[::5, 2], rows[4] = np.nan, np.nan
    return rows


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({"scale": "standard"}, X),
        ({}, (X[:, 5:12] + 1e6).astype(np.float32)),
        ({"metric": "chebyshev", "drop_dead": True}, X[:, 5:12] + 1e9 + 1e4 * (Y[:, None] == 0)),
        ({"metric": "cosine"}, X[:, 5:12]),
    ],
    ids=["scaled", "float32 near 1e6", "distant groups near 1e9", "cosine"],
)
def test_an_exported_map_gives_the_maps_answers(settings, rows):
    som, rows = gsom.SOM((7, 8), **settings).fit(rows[::2]), unseen(rows)
    neuron, distance, _ = som.match(rows)
    for quantized, bmu, found in served(som.to_module(), rows):
        np.testing.assert_array_equal(bmu, neuron)
        np.testing.assert_allclose(found, distance, rtol=1e-5, atol=1e-9)
        np.testing.assert_allclose(quantized[neuron >= 0], som.weights_[neuron[neuron >= 0]], rtol=1e-6)


def test_an_exported_classifier_regressor_and_detector_give_their_answers():
    rows = unseen(shifted := X + 1e7)
    classifier = gsom.SOMClassifier().fit(shifted[::2], 10 * Y[::2])
    for prediction, probabilities in served(classifier.to_module(), rows):
        np.testing.assert_array_equal(prediction, classifier.predict(rows))
        np.testing.assert_allclose(probabilities, classifier.predict_proba(rows), atol=1e-6)
    regressor = gsom.SOMRegressor().fit(shifted[::2], X[::2, 0])
    for (values,) in served(regressor.to_module(), rows):
        np.testing.assert_allclose(values, regressor.predict(rows), rtol=1e-6)
    detector = gsom.SOMAnomalyDetector(false_alarm_rate=0.2).fit(shifted[::2])
    for score, alarm in served(detector.to_module(), rows):
        np.testing.assert_allclose(score, detector.score_samples(rows), rtol=1e-6)
        np.testing.assert_array_equal(alarm, detector.predict(rows) == -1)
