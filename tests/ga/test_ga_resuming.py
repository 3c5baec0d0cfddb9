"""A search that was stopped goes on to the result of an unbroken one."""

import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

import gsom
from gsom import ga
from gsom.errors import InputError, ModelFileError


def ramp(values):
    return (values * torch.arange(values.shape[-1], device=values.device)).sum(-1)


def both(values):
    return torch.stack([ramp(values), -values.sum(-1)], -1)


def assert_same(found, wanted):
    torch.testing.assert_close(found.state_dict(), wanted.state_dict(), rtol=0, atol=0)


def breaking(fitness, calls):
    """Ctrl-C comes after this many calls."""
    left = iter(range(calls))

    def broken(values):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return fitness(values)

    return broken


SEARCHES = {
    "bits": (ramp, ga.Bits(90), {"elites": 0}),
    "coded reals": (ramp, ga.BinaryReals(6, -1, 1), {"selection": "rank"}),
    "reals on islands": (ramp, ga.Reals(6, -1, 1), {"islands": 2, "migration_interval": 5}),
    "integers in a limit": (ramp, ga.Integers(9, 0, 50), {"constraint": lambda x: x.sum(-1) - 150}),
    "permutations": (ramp, ga.Permutations(20), {}),
    "differential": (ramp, ga.Reals(3, 0, 1), {"crossover": "differential", "crossover_rate": 0.8}),
    "a front": (both, ga.Reals(5, 0, 1), {"objectives": 2, "islands": 2, "reference": [0, -5]}),
}


@pytest.mark.parametrize(("fitness", "encoding", "options"), SEARCHES.values(), ids=SEARCHES)
def test_from_a_result_a_file_or_a_checkpoint(fitness, encoding, options, device, tmp_path):
    options = {"population": 14, "searches": 2, "device": device, **options}
    whole = ga.evolve(fitness, encoding, generations=70, random_state=7, **options)
    start = ga.evolve(fitness, encoding, generations=13, random_state=7, **options)
    save_file(start.state_dict(), tmp_path / "run")
    for resume in (start, start, load_file(tmp_path / "run"), whole):
        assert_same(ga.evolve(fitness, encoding, generations=70, resume=resume, **options), whole)

    options |= {
        "generations": 70,
        "random_state": 7,
        "listeners": [gsom.Checkpoint(path := tmp_path / "saved")],
    }
    with pytest.raises(KeyboardInterrupt):
        ga.evolve(breaking(fitness, 50), encoding, **options)
    left = 70 - len(gsom.Checkpoint(path).read()["state"]["search"]["best"])
    assert_same(ga.evolve(breaking(fitness, left + 1), encoding, **options), whole)
    assert not path.exists()


def test_a_checkpoint_on_a_gpu(cuda, tmp_path):
    options = {
        "objectives": 2,
        "constraint": lambda x: x - 7,
        "population": 6,
        "generations": 12,
        "device": cuda,
    }
    options["listeners"] = [gsom.Checkpoint(tmp_path / "saved")]
    whole = ga.evolve(both, ga.Permutations(8), **options)
    with pytest.raises(KeyboardInterrupt):
        ga.evolve(breaking(both, 10), ga.Permutations(8), **options)
    resumed = ga.evolve(breaking(both, 5), ga.Permutations(8), **options)
    assert resumed.population.tolist() == whole.population.tolist()


def test_after_a_kill_with_a_fresh_seed_and_a_light_import(tmp_path):
    program = """
import itertools, os, sys
import gsom
from gsom import ga
assert not {"sklearn", "numba", "triton"} & set(sys.modules)
calls = itertools.count()
fitness = lambda x: x.sum(-1) if next(calls) < 30 else os._exit(9)
ga.evolve(fitness, ga.Bits(300), patience=9, random_state=None, listeners=[gsom.Checkpoint(sys.argv[1])])
"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "run"]).returncode == 9
    checkpoint = gsom.Checkpoint(tmp_path / "run")
    seed = int(checkpoint.read()["state"]["search"]["seed"])
    resumed = ga.evolve(ga.count_ones, ga.Bits(300), patience=9, random_state=None, listeners=[checkpoint])
    assert_same(resumed, ga.evolve(ga.count_ones, ga.Bits(300), patience=9, random_state=seed))


def test_the_checkpoint_of_another_search_is_refused_and_kept(tmp_path):
    def run(fitness=ramp, high=1, **options):
        listeners = [gsom.Checkpoint(tmp_path / "run", keep=True)]
        return ga.evolve(
            fitness, ga.Reals(3, 0, [9, high, 9]), listeners=listeners, **{"generations": 6, **options}
        )

    first = run()
    for change, cause in [
        ({"high": 2}, "encoding"),
        ({"random_state": 1}, "random_state"),
        ({"mutation_rate": 0.5}, "mutation_rate"),
        ({"fitness": lambda x: -ramp(x)}, "another fitness"),
    ]:
        with pytest.raises(ModelFileError, match=cause):
            run(**change)
    assert_same(run(breaking(ramp, 1)), first)
    noise = torch.Generator().manual_seed(0)
    noisy = run(lambda x: ramp(x) + torch.rand(len(x), generator=noise), generations=8)
    assert noisy.history["mean"][:6].equal(first.history["mean"])


def test_resume_must_fit():
    start = ga.evolve(ramp, ga.Reals(4, 0, 1), population=6, generations=2)
    damaged = {**start.state_dict(), "fitness": torch.zeros(5)}
    for encoding, options, cause in [
        (ga.Bits(4), {}, "do not fit"),
        (ga.Reals(4, 2, 3), {}, "outside the bounds"),
        (ga.Reals(4, 0, 1), {"population": 8}, "resume holds 6"),
        (ga.Reals(4, 0, 1), {"resume": damaged}, "damaged"),
        (ga.Reals(4, 0, 1), {"objectives": 2}, "objectives=1"),
        (ga.Reals(4, 0, 1), {"constraint": ramp}, "without a constraint"),
    ]:
        with pytest.raises(InputError, match=cause):
            ga.evolve(ramp, encoding, **{"resume": start, **options})
