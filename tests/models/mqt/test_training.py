import numpy as np
import pytest
from benchmarks.mqt_cases import bent, chain, paper_points, posed, pyscf_fci, pyscf_levels

from qgt_core import InputError, hookimpl, listening
from qgt_core.cache import using_cache
from qgt_core.runs import checkpoints
from qgt_mqt import MQT, Encoder, Molecule, Scan, Settings, load_scan, pretrain, train
from qgt_mqt.chemistry.hamiltonians import SectorHamiltonian
from qgt_mqt.chemistry.orbitals import AllOrbitals
from qgt_mqt.geometry.domain import Domain
from qgt_mqt.scans import TEST_LENGTHS, TRAINING_LENGTHS
from qgt_mqt.training import search
from qgt_mqt.training.descent import Task
from support import finite_difference

SMALL = {"width": 4, "layers": 2, "steps": 5, "head_steps": 60}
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
    assert not found.outside.any() and not found.flagged.any()
    own = found.network_energies - exact
    assert own.max() < 5e-5 and (own > errors - 1e-10).all()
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
    model = fit(H4, chain(4, [0.8, 1.2]), preset="continuation")
    frames = np.concatenate([chain(4, [0.8, 1.0, 0.78, 1.22, 4.0]), umbrella([0.5])])
    found = model.predict(posed(frames), unit="angstrom")
    assert found.outside.tolist() == [False, False, True, True, True, True]
    assert (found.energies > pyscf_fci("HHHH", frames) - 1e-8).all()
    assert found.flagged.tolist() == [False] * 4 + [True] * 2


def test_a_poor_network_is_mended_or_else_training_fails(monkeypatch):
    molecule, ends, frames = (
        Molecule((3, 1)),
        chain(2, [0.8, 4.0]),
        chain(2, np.linspace(0.8, 4, 30)),
    )
    model, exact = fit(molecule, ends, features=2), pyscf_fci(["Li", "H"], frames)
    found = model.predict(frames, unit="angstrom")
    assert (found.network_energies - exact).max() > 1e-3 and (found.energies - exact).max() < 1e-5
    monkeypatch.setattr(search, "_LARGEST_SPAN", 3)
    with pytest.raises(InputError, match="above the --tolerance"):
        fit(molecule, ends, features=2)


@pytest.mark.parametrize("seed", [0, 1])
def test_estimated_errors_are_near_the_true_ones(seed):
    settings = {"preset": "polynomial", "features": 3, "tolerance": 1000, "seed": seed}
    model = fit(Molecule((3, 1)), chain(2, [0.8, 4.0]), **settings)
    frames = chain(2, np.linspace(0.8, 4, 30))
    found = model.predict(frames, unit="angstrom")
    errors = found.energies - pyscf_fci(["Li", "H"], frames)
    assert errors.max() > 1e-5
    assert 0.7 < model.metrics["estimated_error_mha"] / (1e3 * errors.max()) < 1.5
    assert (np.abs(np.log(found.errors / errors)) < np.log(4)).all()


def test_the_ground_state_is_followed_through_a_crossing():
    model = fit(Molecule((1, 1, 1), "6-31g", multiplicity=2), bent(1.0, 1.0, [45, 80]))
    frames = bent(1.0, 1.0, [47, 55, 59.5, 60, 60.5, 65, 78])
    exact = pyscf_fci("HHH", frames, basis="6-31g", spin=1)
    assert energies(model, frames) == pytest.approx(exact, abs=1e-5)


def test_the_three_lowest_singlets_of_lithium_hydride():
    model = fit(Molecule((3, 1)), chain(2, [1.0, 5.0]), states=3)
    frames = chain(2, np.linspace(1, 5, 21))
    exact = [pyscf_levels(["Li", "H"], frame, 3) for frame in frames]
    found = model.predict(frames, unit="angstrom", state=2)
    np.testing.assert_allclose(found.levels, exact, atol=1e-5, rtol=0)
    np.testing.assert_array_equal(found.energies, found.levels[:, 2])


def test_gradient_of_the_energy_by_the_attention_weights():
    bohr = chain(3, [1.7])
    gauge = AllOrbitals(H3_PLUS, AllOrbitals.reference_orbitals(H3_PLUS, bohr[0]))
    hamiltonians = [SectorHamiltonian(H3_PLUS.sector, gauge.integrals(bohr[0]))]
    settings, rng = Settings(**SMALL), np.random.default_rng(0)
    network, task = Encoder.fresh(settings).network, Task((1, 1, 1), bohr, hamiltonians, settings)
    task.head *= 300
    score, sizes = network.weights["layers.score"], [w.size for w in network.weights.values()]
    slopes = np.split(task.gradients(network, rng)[1], np.cumsum(sizes))
    found = slopes[list(network.weights).index("layers.score")].reshape(score.shape)[0]
    start = score[0].copy()

    def energy(point):
        score[0] = point
        (state,) = task.states(network(bohr, (1, 1, 1)))
        return state @ hamiltonians[0].apply(state[None])[0] / (state @ state)

    expected = finite_difference(energy, start, step=1e-4)
    np.testing.assert_allclose(found, expected, atol=0.001 * np.abs(expected).max())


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


@pytest.mark.parametrize("stop", [("network", 3), ("head", 20), ("largest error", 2)])
def test_an_interrupted_run_resumes_to_the_same_model(stop, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    frames = chain(4, [0.7, 2.0])
    with listening(whole := Listener()):
        expected = fit(H4, frames)
    with using_cache(tmp_path):
        with pytest.raises(KeyboardInterrupt), listening(Listener(stop)):
            fit(H4, frames)
        with listening(resumed := Listener()):
            found = fit(H4, frames)
    np.testing.assert_array_equal(found.head, expected.head)
    np.testing.assert_array_equal(found.span.states, expected.span.states)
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


@pytest.mark.parametrize("preset", ["default", "classical", "polynomial", "continuation"])
def test_a_saved_model_predicts_the_same(preset, tmp_path):
    model, frames = fit(H3_PLUS, chain(3, [0.8, 1.2]), preset=preset), chain(3, [0.9, 1.1])
    model.save(tmp_path / "run")
    loaded = MQT.load(tmp_path / "run")
    assert energies(loaded, frames) == pytest.approx(energies(model, frames), abs=1e-13)
