"""Look at a subclass as its parent would have it, to compare their densities."""

import copy
from collections import ChainMap
from typing import Any


def is_ours(cls: type) -> bool:
    """Say whether the class is the package's own."""
    return cls.__module__.startswith("fkslt.")


def is_shipped(model: Any) -> bool:
    """Say whether a model is the package's own, as its tests check it."""
    return is_ours(type(model)) and not any(map(callable, vars(model).values()))


def defined_by(model: Any, name: str) -> Any:
    """Return the object itself or its nearest class that defines ``name``, or None."""
    owners = (model, *type(model).__mro__)
    return next((o for o in owners if name in getattr(o, "__dict__", ())), None)


def as_defined(model: Any, name: str) -> Any:
    """Return the model with the methods of the class that defines ``name``.

    That is the model which ``name`` was written for. It is ``model`` itself if no
    method or property has been overridden since, and otherwise a copy with its data.
    """
    owner, classes = defined_by(model, name), type(model).__mro__
    if not isinstance(owner, type):
        return model
    depth = classes.index(owner)
    older: Any = ChainMap(*(dict(vars(cls)) for cls in classes[depth:]))
    restored = {
        member: older[member]
        for newer in (model, *classes[:depth])
        for member in getattr(newer, "__dict__", ())
        if hasattr(older.get(member), "__get__") and not member.startswith("__")
    }
    if not restored:
        return model
    parent = copy.copy(model)
    cls = type(owner.__name__, classes[:1], {"__slots__": (), **restored})
    object.__setattr__(parent, "__class__", cls)
    for member in restored:
        getattr(parent, "__dict__", {}).pop(member, None)
    return parent
