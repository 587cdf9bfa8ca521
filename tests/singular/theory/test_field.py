"""The Gaussian field and the renormalized posterior."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, special

from fkslt.singular import (
    Chart,
    ContaminatedNormal,
    GaussianField,
    MonomialRegression,
    NormalMean,
    singular_fluctuation,
)
from fkslt.singular._models.adapter import Adapter
from fkslt.singular._theory.model_charts import charts_of


def recharted(model, charts):
    """A reader's model: the same likelihood, with charts written by hand."""
    return SimpleNamespace(
        log_likelihood=model.log_likelihood,
        truth_nodes=model.truth_nodes,
        charts=lambda: charts,
    )


def test_field_of_the_contaminated_normal():
    field = GaussianField(ContaminatedNormal((0.5, 1.5)))
    b, x = field.parameters[:, 1], np.array([-1.0, 0.3, 2.0])
    norm = np.sqrt(np.expm1(b**2) / 2)
    covariance = np.expm1(np.outer(b, b)) / np.outer(norm, norm)
    np.testing.assert_allclose(field.covariance, covariance, atol=1e-5)
    a = -np.expm1(np.outer(b, x) - b[:, None] ** 2 / 2) / norm[:, None]
    np.testing.assert_allclose(field.a(x), a, atol=1e-5)
    mass, moment = (
        integrate.quad(lambda b, p: b**p / np.sqrt(np.expm1(b**2)), 0.5, 1.5, (p,))[0]
        for p in (0, 1)
    )
    assert field.weights @ b == pytest.approx(moment / mass, rel=1e-4)
    xi = field.sample(20_000, rng=5)
    np.testing.assert_allclose(np.cov(xi.T), covariance, atol=4.5 * 0.02)


@pytest.mark.parametrize("beta", [0.1, 1, 50])
def test_scaling_identity_holds_for_every_draw(beta):
    field = GaussianField(MonomialRegression((1, 7)))
    xi = field.sample(50, rng=6)
    mass, root, t = (field.moments(xi, power=p, beta=beta) for p in (0, 0.5, 1))
    np.testing.assert_allclose(mass.sum(axis=1), 1)
    lam = beta * (t + root * xi / 2).sum(axis=1)
    np.testing.assert_allclose(lam, 1 / 14, atol=1e-4 * max(beta, 1))


@pytest.mark.parametrize("k", [2, 50, 1000])
def test_a_moment_at_one_node_is_a_ratio_of_parabolic_cylinder_functions(k):
    xi = np.linspace(-6, 6, 37)[:, None]
    above, below = (special.pbdv(-1 / k - j, xi / 2**0.5)[0] for j in (1, 0))
    found = GaussianField(MonomialRegression((k,))).moments(xi, power=0.5)
    np.testing.assert_allclose(found, above / below / k / 2**0.5, rtol=1e-5)


def test_weights_do_not_depend_on_the_coordinates():
    # One side of the zero set has a coordinate that is squared and rescaled, which
    # changes k, h and the density; each side must still carry half of du*.
    model = MonomialRegression((1, 3))
    first, _ = charts_of(Adapter(model))
    second = Chart(
        k=(1, 6),
        h=(0, 1),
        rho=lambda u: np.column_stack([-u[:, 0], u[:, 1] ** 2 / 3]),
        density=0.5 * 2 / 3,
    )
    field = GaussianField(recharted(model, [first, second]))
    assert field.weights[field.chart == 0].sum() == pytest.approx(0.5, rel=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": (2,)}, "does not settle"),
        ({"density": -1.0}, "density must be positive"),
        ({"rho": np.zeros_like}, "K is zero"),
        ({"rho": np.ravel}, "one row for each u"),
    ],
)
def test_wrong_chart_is_refused(change, message):
    model = MonomialRegression((3,))
    charts = [replace(chart, **change) for chart in charts_of(Adapter(model))]
    with pytest.raises(ValueError, match=message):
        singular_fluctuation(recharted(model, charts))


def test_bad_fields_are_refused():
    with pytest.raises(ValueError, match="power of two"):
        GaussianField(NormalMean(2), nodes=50)
    with pytest.raises(ValueError, match="fewer"):
        GaussianField(NormalMean(2), nodes=2**30)
    field = GaussianField(NormalMean())
    for xi in ([0.0], [0.0, np.nan]):
        with pytest.raises(ValueError, match="xi needs 2 values"):
            field.moments(xi)
    with pytest.raises(ValueError, match="diverges"):
        field.moments([0.0, 0.0], power=-0.5)
