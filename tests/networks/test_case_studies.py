"""The quick modes of the network studies, their data handling, and resuming."""

import jax
import numpy as np
import pytest
from PIL import Image

from case_studies import store
from case_studies.few_shot import __main__ as few_shot
from case_studies.few_shot import images, network, priors, protocol, training
from case_studies.few_shot.settings import METHODS, Settings
from case_studies.uci import __main__ as uci
from case_studies.uci import experiment


@pytest.fixture(autouse=True)
def single_precision():
    """Run the studies as a fresh process would. PyTensor's JAX backend turns on float64 for later tests."""
    with jax.enable_x64(False):
        yield


def cells(printed):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in printed.splitlines() if "±" in line]


@pytest.mark.slow
def test_the_regression_study_beats_the_mean_and_resumes(tmp_path, capsys, monkeypatch):
    arguments = ["--quick", "--output", str(tmp_path), "--priors", "PredCP"]
    uci.main(arguments)
    printed = capsys.readouterr().out
    table, tuned, depth = cells(printed)
    spread = experiment.load("generated", tmp_path)[1].std()
    assert all(float(row[3].split()[0]) < 0.6 * spread for row in (table, tuned, depth))

    monkeypatch.setattr(experiment, "fit", lambda *_: pytest.fail("A saved fit was run again."))
    uci.main(arguments)
    assert capsys.readouterr().out == printed


def test_the_test_rows_of_a_split_never_reach_the_fit(tmp_path, monkeypatch):
    X, y = experiment.load("generated", tmp_path)
    train, test = experiment.standard_split(len(y), 1)
    assert sorted([*train, *test]) == list(range(300))
    assert len(test) == 30
    job = uci.tuned(uci.job("generated", 1, "PredCP", 2, 400))
    before = experiment.fit(tmp_path, job)
    X[test], y[test] = 5 * X[test], -y[test]
    monkeypatch.setattr(experiment, "load", lambda *_: (X, y))
    after = experiment.fit(tmp_path, job)
    np.testing.assert_array_equal(after["kappa"], before["kappa"])
    assert after["rmse"] > 2 * before["rmse"]


@pytest.mark.slow
def test_the_few_shot_study_learns_generated_classes(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(protocol, "RATES", protocol.RATES[:1])
    monkeypatch.setattr(priors, "_DRAWS", 4)
    monkeypatch.setattr(training, "INNER_STEPS", 1)
    few_shot.main(
        ["--quick", "--output", str(tmp_path), "--shots", "1", "--methods", "PredCP", "--seed", "4"]
    )
    row = [cell.strip() for cell in capsys.readouterr().out.splitlines()[-1].split("|")[1:-1]]
    assert float(row[2]) > 50  # Chance is 20.
    assert len(set(row[5:])) > 1


def test_each_few_shot_method_is_tested_once_with_its_best_settings(tmp_path, monkeypatch, capsys):
    jobs, best = [], dict(zip(METHODS, [0.8, 0.4, 0.2, 0.8], strict=True))

    def fit(split, job):
        jobs.append(job)
        method, rate = job["settings"]["method"], job["settings"]["inner_rate"]
        accuracy = 50 + (rate == best[method]) + job["seed"] * (12 if method == "MAML" else 10)
        return {"accuracy": accuracy, "sd": dict.fromkeys(network.MODULES, 1.0)}

    monkeypatch.setattr(few_shot.experiment, "fit", fit)
    for _ in range(2):
        few_shot.main(["--quick", "--output", str(tmp_path), "--shots", "1"])
    assert [job["on"] for job in jobs] == 12 * ["validation"] + 12 * ["test"]
    tested = [(job["settings"]["method"], job["settings"]["inner_rate"], job["seed"]) for job in jobs[12:]]
    assert tested == [(*choice, seed) for choice in best.items() for seed in range(3)]
    # MAML scores 51, 63 and 75, and leads by 0, 2 and 4: standard errors of 12/√3 and 2/√3.
    assert cells(capsys.readouterr().out)[0][1:5] == ["MAML", "63.0 ± 6.9", "51.0, 63.0, 75.0", "2.0 ± 1.2"]


@pytest.mark.parametrize(("mode_on", "jacobian"), [("sd", 0), ("log sd", 1)])
def test_the_pull_of_a_half_cauchy_on_a_modules_log_sd(mode_on, jacobian):
    slopes = priors.ModulePriors(Settings("shrinkage", mode_on=mode_on), np.zeros(0), 0).slopes()
    variances = np.exp(2 * priors.LOG_SDS)
    np.testing.assert_allclose(slopes["head"], jacobian - 2 * variances / (1 + variances), atol=1e-3)


def test_a_query_is_classified_alone():
    rng = np.random.default_rng(0)
    weights, pictures = network.start(rng, 7, 3, 8), rng.integers(255, size=(3, 7, 7, 3)).astype("float32")
    logits = jax.jit(network.logits)
    np.testing.assert_allclose(
        logits(weights, pictures)[0], logits(weights, pictures[[0, 0, 0]])[0], atol=1e-5
    )


@pytest.mark.parametrize(("size", "channels"), [(7, 3), (6, 1), (5, 4), (6, 4)])
def test_the_convolution_is_an_ordinary_one(size, channels):
    rng = np.random.default_rng(0)
    h, w = rng.random((2, size, size, channels), "float32"), rng.random((9 * channels, 5), "float32")
    expected = jax.lax.conv_general_dilated(
        h, w.reshape(3, 3, channels, -1), (2, 2), [(1, 1)] * 2, None, None, ("NHWC", "HWIO", "NHWC")
    )
    np.testing.assert_allclose(jax.jit(network._convolve)(h, w), expected, atol=1e-3)


def write_classes(folder, count=5, each=6, shade=0):
    for label in range(count):
        (place := folder / f"alphabet {label % 2}" / f"é{label}").mkdir(parents=True)
        for i in range(each):
            picture = Image.new("RGB", (10 + i, 12), (shade + 40 * label,) * 3)
            picture.convert(["RGB", "L", "RGBA"][i % 3]).save(place / f"{i}.{['JPEG', 'bmp', 'png'][i % 3]}")
        for stray in ("._0.png", "Thumbs.db", "notes.txt", "licence.pdf"):
            (place / stray).write_text("not an image")


def test_a_folder_of_class_folders_and_its_episodes(tmp_path):
    write_classes(tmp_path)
    classes = images.from_folder(tmp_path, 8, colour=True)
    assert [x.shape for x in classes] == [(6, 8, 8, 3)] * 5
    support, query = images.episodes(classes, 2, shots=2, queries=4, rng=np.random.default_rng(0))
    labels = np.round(np.concatenate([support, query], axis=1)[..., 0, 0, 0] / 40).reshape(2, 6, 5)
    assert (labels == labels[:, :1]).all()
    assert sorted(labels[0, 0]) == [0, 1, 2, 3, 4]


def test_folders_that_cannot_be_used(tmp_path):
    write_classes(tmp_path / "a", count=10)
    write_classes(tmp_path / "few", count=3, shade=5)
    write_classes(tmp_path / "broken", shade=9)
    next((tmp_path / "broken").rglob("2.png")).write_text("not an image")
    for other, message in [
        ("a", "share a class"),
        ("few", "--test needs at least 5"),
        ("missing", "holds no images"),
        ("broken", r"2\.png cannot be read"),
    ]:
        with pytest.raises(SystemExit, match=message):
            few_shot.main(["--train", str(tmp_path / "a"), "--test", str(tmp_path / other), "--shots", "1"])


def test_an_interrupted_study_keeps_its_finished_fits(tmp_path):
    jobs = [{"x": x} for x in (2, 0, 4)]
    with pytest.raises(ZeroDivisionError):
        store.run(lambda job: {"y": 8 // job["x"]}, jobs, tmp_path)
    store.run(lambda job: {"y": np.int64(-1)}, jobs, tmp_path)
    assert list(store.finished(jobs, tmp_path).y) == [4, -1, -1]
