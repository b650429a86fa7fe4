import numpy as np
import pytest

from wardflow.methods.density.densities import Kernel
from wardflow.methods.density.em import fit_gaussians, fit_lines
from wardflow.methods.density.modes import find_modes, shift


def blobs():
    rng = np.random.default_rng(0)
    return np.concatenate([rng.normal(-2, 0.5, (100, 2)), rng.normal(2, 1, (200, 2))])


def crossing():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 400)
    return x, np.where(rng.random(400) < 0.4, 1 + 2 * x, -0.5 - x) + rng.normal(0, 0.2, 400)


def test_mean_shift_climbs_the_kernel_density_to_where_it_is_level():
    points = positions = blobs()
    density = Kernel(points, np.full(2, 0.8))
    for _ in range(10):
        before, positions = density.log_pdf(positions), shift(positions, points, 0.8)
        assert (density.log_pdf(positions) >= before - 1e-12).all()
    modes, labels = find_modes(points, 0.8)
    assert len(modes) == 2 and (labels == np.repeat([0, 1], [100, 200])).mean() > 0.99
    for step in np.eye(2) * 1e-4:
        assert np.abs(density.log_pdf(modes + step) - density.log_pdf(modes - step)).max() / 2e-4 < 1e-4


@pytest.mark.parametrize(("bandwidth", "count"), [(0.5, 2), (0.95, 2), (1.05, 1), (3, 1)])
def test_two_points_have_two_modes_under_a_narrow_kernel(bandwidth, count):
    assert len(find_modes([[-1], [1]], bandwidth)[0]) == count


def test_em_never_loses_likelihood_and_finds_the_parts():
    gaussians, lines = fit_gaussians(blobs(), 2, n_starts=4), fit_lines(*crossing(), 2, n_starts=4)
    assert all(np.diff(path).min() > -1e-9 for path in gaussians.paths + lines.paths)
    assert len({path[0] for path in gaussians.paths}) == 4
    assert gaussians.best.log_pdf(blobs()).mean() == pytest.approx(
        max(p[-1] for p in gaussians.paths), abs=1e-5
    )
    np.testing.assert_allclose(np.sort(gaussians.best.means, axis=0), [[-2, -2], [2, 2]], atol=0.2)
    order = lines.best.weights.argsort()
    np.testing.assert_allclose(lines.best.coefficients[order], [[1, 2], [-0.5, -1]], atol=0.05)
    np.testing.assert_allclose(lines.best.deviations, 0.2, atol=0.03)


def test_one_component_is_the_plain_estimate():
    rows, (x, y) = blobs(), crossing()
    gaussian = fit_gaussians(rows, 1, n_starts=1).best
    np.testing.assert_allclose(gaussian.means[0], rows.mean(axis=0))
    np.testing.assert_allclose(gaussian.covariances[0], np.cov(rows.T, bias=True), rtol=1e-5)
    np.testing.assert_allclose(fit_lines(x, y, 1).best.coefficients[0], np.polyfit(x, y, 1)[::-1])


def test_a_line_through_exact_points_does_not_collapse():
    found = fit_lines(np.arange(20), 2.0 * np.arange(20), 2, n_starts=2)
    assert np.isfinite(np.concatenate(found.paths)).all() and (found.best.deviations > 0).all()
