"""The two-step fit on many data sets at once."""

import numpy as np
import pytest
from scipy import stats

from fkslt import fisher

MIXTURE = fisher.FixedMixture([stats.norm(-1), stats.norm(1)])


@pytest.mark.parametrize(
    "options",
    [{}, {"constrained": True}, {"loss": "squared"}, {"loss": "logistic"}],
)
def test_a_batch_is_a_loop_of_single_fits(cases, options):
    model, truth = cases["D"]
    x, y = truth.sample((6, 100), rng=0)
    fits = fisher.fit_two_step_batch(
        model, x[:, :60], y[:, :60], unlabeled=x[:, 60:], **options
    )
    assert fits.converged.all()
    for i in range(6):
        fit = fisher.fit_two_step(
            model, x[i, :60], y[i, :60], unlabeled=x[i, 60:], **options
        )
        np.testing.assert_allclose(fits.w[i], fit.w, atol=1e-4)
        np.testing.assert_allclose(fits.theta[i], fit.theta)


def test_a_batch_flags_separable_rows(cases):
    x, y = [[-1, 0, 1, 2]] * 3, [[-1, -1, 1, 1], [-1, 1, -1, 1], [1, 1, 1, 1]]
    for loss in ("log", "logistic"):
        fits = fisher.fit_two_step_batch(cases["A"][0], x, y, loss=loss)
        assert fits.converged.tolist() == [False, True, False]


@pytest.mark.parametrize("loss", ["log", "logistic", "exponential"])
def test_a_batch_returns_no_huge_coefficients(loss):
    x, y = [[-2, -1, 1, 2]], [[-1, -1, 1, 1]]
    fits = fisher.fit_two_step_batch(MIXTURE, x, y, loss=loss)
    assert not fits.converged[0] and np.isnan(fits.w[0, 0])


@pytest.mark.parametrize("shape", [(2,), (3, 4), (2, 4, 2)])
def test_unlabeled_points_of_another_shape_are_refused(shape):
    x, y = [[-1, 0, 1]] * 2, [[1, -1, 1]] * 2
    with pytest.raises(ValueError, match=r"unlabeled must have shape \(2, n_u\)"):
        fisher.fit_two_step_batch(MIXTURE, x, y, unlabeled=np.ones(shape))
