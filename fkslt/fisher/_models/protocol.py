"""What a marginal model must have, and what it must satisfy."""

from typing import Any, Protocol

import numpy as np

from fkslt._pickling import public


@public
class MarginalModel(Protocol):
    r"""A family :math:`q(x \mid \theta)`, :math:`\theta \in \mathbb{R}^d`.

    Any class with ``log_density`` and ``initial`` will do. Numeric observations of one
    shape arrive as a float array with one row each, and any others as a list. A single
    column is flattened. Whole numbers arrive as integers if the model uses them as
    indices. These members are optional:

    ``score(x, theta)``
        The (n, d) gradients of the log density.
    ``score_derivative(x, theta, direction)``
        Their (n, d) derivatives along a direction in :math:`\theta`.
    ``fit(x, rng)``
        The maximum-likelihood :math:`\theta`, or the pair ``(theta, converged)``.
    ``fit_batch(x, weights)``
        That pair for each row of a (batch, n) array, with ``weights`` None or one
        for each column. It promises that ``log_density`` and ``score`` broadcast
        such an x against a (batch, 1, d) theta, which makes simulation fast.
    ``support``
        Points that stand for the whole sample space, on which ``fit_two_step``
        judges and constrains the range of its fit.
    ``blocks()``
        The positions in :math:`\theta` of its named parts, for the estimators.
    ``takes``
        ``"rows"``, ``"sequences"`` or ``"bags"``: what one observation is. Rows must
        keep the width that they had in training. Sequences and bags may have any
        length, and one of length 1 is not flattened. If the model does not say, an
        array or a data frame holds rows, and a list may hold either.

    Notes
    -----
    **The contract.** Each function of the package checks it once, on its own data, and
    raises a ``ValueError`` that names the breach.

    1. An observation's log density does not depend on the other observations. Put lags
       and covariates in its row, and centre or scale the data beforehand.
    2. A *shortcut* equals what it restates. ``score`` is the gradient of
       ``log_density``, and ``score_derivative`` is the derivative of ``score``.
       ``fit_batch`` agrees with ``fit``, or else finds a local maximum.

    A ``fit`` of your own is taken at its word, since it may be penalised.

    **Subclasses.** An inherited shortcut that fails the check is not refused, but gives
    way to the numerical method. If a subclass's density differs from its parent's, so
    do the parent's ``fit``, ``fit_batch`` and ``blocks``, and the ``support`` that a
    ``FixedMixture`` derives. To keep one that still holds, name it again in the
    subclass: ``blocks = Parent.blocks``. An override that only calls ``super()`` loses
    nothing.

    Examples
    --------
    >>> from fkslt.fisher import scores
    >>> class UnitGaussian:
    ...     def log_density(self, x, theta):
    ...         return -((x - theta[0]) ** 2 + np.log(2 * np.pi)) / 2
    ...     def initial(self, x, rng):
    ...         return np.array([np.median(x)])
    >>> scores(UnitGaussian(), [3.0], [1.0]).round(6)
    array([[2.]])
    """

    def log_density(self, x: Any, theta: np.ndarray) -> np.ndarray:
        """The n log densities; NaN, -inf or an error if ``theta`` is no parameter."""

    def initial(self, x: Any, rng: np.random.Generator) -> np.ndarray:
        """A (d,) parameter from which to maximise the likelihood of ``x``."""
