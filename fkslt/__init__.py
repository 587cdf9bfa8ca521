"""The Fisher kernel and the singular limit theorem, as code you can check."""

from fkslt._pickling import repair_normal_pickling

repair_normal_pickling()

__all__: list[str] = []
