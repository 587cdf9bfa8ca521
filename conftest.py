# Imported before collection, or pytest would load a second copy of each module that
# has doctests, and its classes would fail isinstance in the tests.
import fkslt.fisher
import fkslt.singular  # noqa: F401
