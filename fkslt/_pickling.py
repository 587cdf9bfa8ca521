"""Make objects survive the trip to another process, or to a later release."""

import copyreg
import pickle
from typing import Any, ClassVar, TypeVar

import cloudpickle
from scipy import stats

import fkslt

Class = TypeVar("Class", bound=type)


def public(cls: Class) -> Class:
    """Have pickles name a class by its public path, so that its file may move."""
    path = f"{cls.__module__.partition('._')[0]}.{cls.__name__}"

    def reduce(thing: Any) -> Any:
        make, arguments, *state = thing.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        return fkslt.restore, (path, *(arguments if make is cls else ())), *state

    copyreg.pickle(cls, reduce)
    return cls


class Rebuilds:
    """Keeps out of pickles the cached properties that a class names in ``_rebuilt``."""

    _rebuilt: ClassVar[tuple[str, ...]]

    def __getstate__(self) -> dict[str, Any]:
        return self._lasting(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(self._lasting(state))  # version 1 stored them

    def _lasting(self, state: dict[str, Any]) -> dict[str, Any]:
        return {name: state[name] for name in state if name not in self._rebuilt}


def _blank_normal() -> Any:
    """Pickles of version 1 rebuild a ``scipy.stats.Normal`` by this name."""
    return object.__new__(stats.Normal)


def repair_normal_pickling() -> None:
    """Keep the parameters of a ``scipy.stats.Normal`` when it is pickled or copied.

    SciPy 1.17 rebuilds one by calling ``Normal.__new__`` with no arguments, which
    silently yields N(0, 1). A reducer in ``copyreg`` mends worker processes and
    scikit-learn's ``clone`` alike, wherever in a model the law is held.
    """
    copy = pickle.loads(pickle.dumps(stats.Normal(mu=1.0, sigma=2.0)))
    if type(copy) is not stats.Normal:
        copyreg.pickle(stats.Normal, _reduce_normal)


def _reduce_normal(law: Any) -> Any:
    return object.__new__, (stats.Normal,), vars(law)


def dumps(work: object) -> bytes:
    """Serialise ``work``, even if a notebook defined it."""
    try:
        return cloudpickle.dumps(work)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise ValueError(
            f"The experiment cannot be sent to a worker: {error}. Keep open files and "
            "locks out of the model, or pass executor=None."
        ) from error
