import numpy as np
import pytest
from scipy import sparse

from marginlab.experiments.noise import KINDS, Noise, read_noise

rng = np.random.default_rng(0)
Y = np.repeat(["a", "b", "c", "d"], 2500)
X = rng.normal(size=(10_000, 2)) * [1, 50] + 10 * (Y > "b")[:, None]


@pytest.mark.parametrize(("kind", "ratio"), [("variance", 0.09), ("sd", 0.09**2)])
def test_feature_noise_has_the_stated_variance_in_every_feature(kind, ratio):
    noisy, labels = Noise(kind, 0.09).apply(X, Y, seed=1)
    np.testing.assert_allclose((noisy - X).var(axis=0) / X.var(axis=0), ratio, rtol=0.05)
    assert (labels == Y).all()


def test_pixel_noise_is_relative_to_the_grey_range_and_stays_in_it():
    grey = np.full((100, 100), 127.5)
    grey[0, :2] = 0, 255
    noisy, _ = Noise("pixel", 0.01).apply(grey, Y[:100], seed=1)
    assert (noisy / 255).var() == pytest.approx(0.01, rel=0.08)
    assert noisy.min() >= 0 and noisy.max() <= 255


def test_label_noise_changes_exactly_its_share():
    same, labels = Noise("label", 0.2).apply(X, Y, seed=1)
    assert same is X
    assert (labels != Y).sum() == 2000
    assert set(labels) == set(Y)


@pytest.mark.parametrize("kind", ["rows", "outliers", "boundary"])
def test_contamination_moves_exactly_its_share_of_the_rows(kind):
    noisy, labels = Noise(kind, 0.1).apply(X, Y, seed=1)
    moved = (noisy != X).any(axis=1)
    assert moved.sum() == 1000
    assert (labels[~moved] == Y[~moved]).all()
    steps = (noisy - X)[moved]
    if kind == "rows":
        np.testing.assert_allclose(steps.std(axis=0), np.ptp(X, axis=0), rtol=0.1)
    elif kind == "outliers":
        sizes = np.sqrt(((steps / X.std(axis=0)) ** 2).mean(axis=1))
        assert sizes.min() >= 5 and sizes.max() <= 10
    else:
        assert (noisy[moved, 0].mean(), noisy[moved, 0].std()) == pytest.approx((5, 1), abs=0.15)
        assert (labels[moved] != Y[moved]).mean() == pytest.approx(0.75, abs=0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_text_gaps_and_the_original_are_left_alone(kind):
    mixed = np.array([[float(i), "red", i % 3] for i in range(20)], dtype=object)
    mixed[4, 0] = np.nan
    labels = np.arange(20) % 2
    before = repr(mixed), repr(labels)
    noisy, _ = Noise(kind, 1).apply(mixed, labels, seed=0)
    assert (repr(mixed), repr(labels)) == before
    assert (noisy[:, 1] == "red").all()
    assert np.isnan(noisy[:, 0].astype(float)).tolist() == [i == 4 for i in range(20)]


def test_a_huge_sparse_matrix_is_not_made_dense():
    with pytest.raises(ValueError, match="dense"):
        Noise("variance", 0.1).apply(sparse.csr_array((10**5, 10**6)), Y, seed=0)


def test_noise_is_read_from_text_or_a_number():
    assert read_noise("label=0.1") == Noise("label", 0.1)
    assert read_noise(0.05) == Noise("variance", 0.05)
    assert read_noise("label=0") == read_noise("none") == Noise()


@pytest.mark.parametrize("spec", ["salt=0.1", "label=10", "label", -1, "sd=nan"])
def test_bad_noise_is_refused(spec):
    with pytest.raises(ValueError, match="noise"):
        read_noise(spec)
