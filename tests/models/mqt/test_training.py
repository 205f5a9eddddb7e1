from pathlib import Path

import numpy as np
import pytest
import torch
from benchmarks.mqt_cases import bent, chain, paper_points, posed, pyscf_fci

from qgt_core import InputError, QgtWarning, hookimpl, listening
from qgt_core.cache import using_cache
from qgt_mqt import MQT, Encoder, Molecule, Scan, Settings, checkpoints, load_scan, pretrain, train
from qgt_mqt.descent import Task
from qgt_mqt.domain import Domain
from qgt_mqt.energy import SectorHamiltonians
from qgt_mqt.head import shortfalls
from qgt_mqt.orbitals import Gauge
from qgt_mqt.scans import TEST_LENGTHS, TRAINING_LENGTHS
from support import finite_difference

FIRST_RELEASE = Path(__file__).with_name("first_release")
SMALL = {"width": 4, "layers": 2, "steps": 5}
H3_PLUS, H4 = Molecule((1, 1, 1), charge=1), Molecule((1, 1, 1, 1))


def fit(molecule, frames, **settings):
    return train(Scan.of(molecule, frames, unit="angstrom"), **(SMALL | settings))


def energies(model, frames):
    return model.predict(frames, unit="angstrom").energies


def umbrella(heights):
    base = [[1.1, 0, 0], [-0.3, 0.7, 0], [-0.3, -0.1, 0]]
    return np.array([[[-1.0, -0.9, height], *base] for height in heights])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("H4", {}),
        ("H2", {"preset": "classical", "steps": 20}),
        ("LiH", {"steps": 0}),
        ("BeH2", {"preset": "polynomial"}),
    ],
)
def test_the_papers_curves(name, settings):
    bohr, exact = paper_points(name)
    model = train(name, **settings)
    found = model.predict(bohr, unit="bohr")
    errors = found.energies - exact
    assert errors.min() > -1e-8 and errors.max() < 5e-5 and errors.mean() < 1e-5
    assert not found.outside.any()
    assert model.metrics["added"] == 0
    assert np.abs(TRAINING_LENGTHS[:, None] - TEST_LENGTHS).min() > 0.01


@pytest.mark.parametrize(
    ("molecule", "training", "testing"),
    [
        (H4, chain(4, [2.5, 0.6]), chain(4, [0.7, 1.3, 2.2])),
        (H3_PLUS, bent(0.9, 0.9, [180, 60, 100, 140]), bent(0.9, 0.9, [75, 125, 179])),
        (H3_PLUS, bent(0.9, 0.9, [70, 150]), bent(0.9, 0.9, [85, 110])),
        (H4, umbrella([-0.9, -0.5, -0.15, 0.25, 0.6]), umbrella([-0.7, 0, 0.05, 0.4])),
    ],
    ids=["two linear frames", "bend to linear", "two angles", "through a plane"],
)
def test_between_sparse_frames_in_any_pose_with_rounding(molecule, training, testing):
    model = fit(molecule, posed(training).round(3))
    testing = posed(testing, 1).round(3)
    found = model.predict(testing, unit="angstrom")
    errors = found.energies - pyscf_fci(molecule.symbols, testing, charge=molecule.charge)
    assert errors.min() > -1e-8 and errors.max() < 1e-4
    assert not found.outside.any()


def test_a_surface_in_three_coordinates():
    rng = np.random.default_rng(0)
    training, testing = (
        bent(*rng.uniform([0.7, 0.7, 60], [1.3, 1.3, 120], (n, 3)).T) for n in (40, 10)
    )
    model = fit(H3_PLUS, posed(training))
    assert model.metrics["dimension"] == 3
    assert energies(model, testing) == pytest.approx(pyscf_fci("HHH", testing, charge=1), abs=1e-4)


@pytest.mark.parametrize(
    "training", [chain(4, [0.9]), chain(4, [0.8, 1.2]), umbrella([0]), umbrella([0.3, 0.8])]
)
def test_pose_changes_no_energy_even_unlike_the_training_frames(training):
    model = fit(H4, posed(training), steps=0)
    rectangle = [[0, 0, 0], [0, 0, 0.8], [1.2, 0, 0], [1.2, 0, 0.8]]
    for frame in [
        training.mean(axis=0),
        *chain(4, [1.0]),
        *umbrella([0, 0.5]),
        np.array(rectangle),
    ]:
        assert np.ptp(energies(model, posed([frame] * 4, 2))) < 1e-8


def test_order_pose_and_repeats_of_the_frames_do_not_change_the_domain():
    frames = bent([0.8, 1.0, 1.3, 0.9], [1.1, 0.8, 1.2, 1.0], [70, 100, 120, 150])
    first, second = (
        Domain.around(bohr, (1, 1, 1)).filled(20, np.random.default_rng(0))
        for bohr in (frames, posed(frames[[3, 1, 0, 1, 2]]))
    )
    np.testing.assert_allclose(first.geometries, second.geometries, atol=1e-9)


def test_frames_outside_the_training_range_are_flagged_and_stay_above_fci():
    model = fit(H3_PLUS, chain(3, [0.8, 1.2]))
    frames = np.concatenate(
        [chain(3, [0.8, 1.0, 0.78, 1.22, 4.0]), bent(1.0, 1.0, 120)[:, [1, 0, 2]]]
    )
    found = model.predict(posed(frames), unit="angstrom")
    assert found.outside.tolist() == [False, False, True, True, True, True]
    assert (found.energies > pyscf_fci("HHH", frames, charge=1) - 1e-8).all()
    assert found.variances[1] < 1e-6 < found.variances[4]


def test_a_poor_fit_is_reported():
    with pytest.warns(QgtWarning, match="mHa too high"):
        fit(H4, chain(4, [0.5, 3.0]), features=2)
    with pytest.warns(QgtWarning, match="still falling"):
        fit(H3_PLUS, chain(3, [0.8, 1.2]), head_steps=10)


@pytest.mark.filterwarnings("ignore::qgt_core.QgtWarning")
def test_the_estimated_error_is_near_the_true_one():
    model, frames = fit(H4, chain(4, [0.7, 2.0]), features=3), chain(4, np.linspace(0.7, 2, 14))
    worst = 1e3 * (energies(model, frames) - pyscf_fci("HHHH", frames)).max()
    assert 0.5 * worst < model.metrics["estimated_error_mha"] < 2 * worst


def test_an_excited_state_of_another_symmetry_is_noticed_despite_no_variance():
    molecule, bohr = Molecule((1, 1)), chain(2, [1.4])
    hamiltonians = SectorHamiltonians(Gauge.fixed_at(molecule, bohr[0]), bohr)
    levels, states = np.linalg.eigh(hamiltonians.apply(np.eye(3), [0, 0, 0]))
    found = shortfalls(states.T[[1]], hamiltonians, np.random.default_rng(0))
    assert found == pytest.approx([levels[1] - levels[0]], abs=1e-6)


def test_gradient_of_the_energy_by_the_attention_weights():
    bohr = chain(3, [1.7])
    hamiltonians = SectorHamiltonians(Gauge.fixed_at(H3_PLUS, bohr[0]), bohr)
    torch.manual_seed(0)
    network, task = Encoder.fresh(Settings(**SMALL)).network, Task((1, 1, 1), bohr, hamiltonians, 8)
    task.weight.data *= 300
    task.backpropagate(network, np.random.default_rng(0))
    score = network.layers.score
    found, start = score.grad[0].numpy().copy(), score.detach()[0].numpy().copy()

    def energy(point):
        score.data[0] = torch.tensor(point)
        return task.backpropagate(network, np.random.default_rng(0))

    expected = finite_difference(energy, start, step=0.02)
    np.testing.assert_allclose(found, expected, atol=0.01 * np.abs(expected).max())


class Listener:
    """Records events, and stops the run at a chosen point."""

    def __init__(self, stop=None):
        self.events, self.progress, self.stop = [], [], stop

    @hookimpl
    def qgt_run_started(self, model, settings):
        self.events.append(("started", model, settings["steps"]))

    @hookimpl
    def qgt_epoch_finished(self, epoch, metrics):
        self.events.append(("epoch", epoch, metrics["energy"]))

    @hookimpl
    def qgt_run_finished(self, model):
        self.events.append(("finished", model))

    @hookimpl
    def qgt_progress(self, task, done):
        self.progress.append((task, done))
        if (task, done) == self.stop:
            self.stop = None
            raise KeyboardInterrupt


@pytest.mark.parametrize("stop", [("network", 3), ("head", 20)])
def test_an_interrupted_run_resumes_to_the_same_model(stop, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL_SECONDS", 0)
    frames = chain(4, [0.7, 2.0])
    with listening(whole := Listener()):
        expected = fit(H4, frames)
    with using_cache(tmp_path):
        with pytest.raises(KeyboardInterrupt), listening(Listener(stop)):
            fit(H4, frames)
        with listening(resumed := Listener()):
            found = fit(H4, frames)
    np.testing.assert_array_equal(found.head, expected.head)
    assert ("network", 1) not in resumed.progress
    assert resumed.events[-2:] == whole.events[-2:]
    assert whole.events[0] == ("started", "mqt", 5) and whole.events[-1] == ("finished", "mqt")
    assert not list(tmp_path.rglob("*.npz"))


def test_fine_tuning_starts_from_the_pretrained_encoder_and_leaves_it_alone(tmp_path):
    sources = [
        Scan.of(m, chain(len(m.numbers), [0.8, 1.5]), unit="angstrom") for m in (H4, H3_PLUS)
    ]
    pretrain(sources, **SMALL).save(tmp_path / "encoder")
    encoder, fresh = Encoder.load(tmp_path / "encoder"), Encoder.fresh(Settings(**SMALL))
    before = encoder.arrays()["network.layers.value"].copy()
    assert np.abs(before - fresh.arrays()["network.layers.value"]).max() > 1e-3

    frozen = train(load_scan("H2", basis="sto-3g"), init=encoder, steps=0)
    tuned = train(load_scan("H2", basis="sto-3g"), init=encoder, steps=3)
    np.testing.assert_array_equal(frozen.encoder.arrays()["network.layers.value"], before)
    np.testing.assert_array_equal(encoder.arrays()["network.layers.value"], before)
    assert 0 < np.abs(tuned.encoder.arrays()["network.layers.value"] - before).max() < 0.05
    assert energies(tuned, chain(2, [0.7414])) == pytest.approx([-1.13727], abs=1e-5)
    with pytest.raises(InputError, match="has width 4"):
        train("H2", init=encoder, width=8)
    with pytest.raises(InputError, match="only a pretrained encoder"):
        MQT.load(tmp_path / "encoder")


@pytest.mark.parametrize("preset", ["default", "classical", "polynomial"])
def test_a_saved_model_predicts_the_same(preset, tmp_path):
    model, frames = fit(H3_PLUS, chain(3, [0.8, 1.2]), preset=preset), chain(3, [0.9, 1.1])
    model.save(tmp_path / "run")
    np.testing.assert_array_equal(
        energies(MQT.load(tmp_path / "run"), frames), energies(model, frames)
    )


def test_a_run_folder_of_the_first_release_still_predicts():
    model, frames = MQT.load(FIRST_RELEASE), chain(4, [0.85, 1.05])
    assert energies(model, frames) == pytest.approx(pyscf_fci("HHHH", frames), abs=1e-5)
