from collections import Counter
from importlib import resources

import numpy as np
import pytest

from fkslt import datasets


def test_galaxies_are_sorted_velocities_with_the_misprint_corrected():
    velocity = datasets.galaxies()
    assert velocity.shape == (82,) and velocity.dtype == np.float64
    assert np.all(np.diff(velocity) >= 0)
    assert (velocity[0], velocity[77], velocity[-1]) == (9172, 26960, 34279)


def test_penguins_are_complete_and_their_columns_line_up():
    birds = datasets.penguins()
    assert birds.measurements.shape == (333, len(birds.columns))
    assert np.isfinite(birds.measurements).all()
    assert Counter(birds.species) == {"Adelie": 146, "Chinstrap": 68, "Gentoo": 119}
    assert Counter(birds.sex) == {"female": 165, "male": 168}
    assert birds.measurements[0].tolist() == [39.1, 18.7, 181, 3750]
    assert set(birds.island[birds.species == "Gentoo"]) == {"Biscoe"}
    assert set(birds.year) == {2007, 2008, 2009}


def test_splice_windows_are_distinct_and_labeled_by_junction():
    dna = datasets.splice()
    assert len(set(dna.sequences)) == len(dna.y) == 2989
    assert {len(window) for window in dna.sequences} == {60}
    assert set("".join(dna.sequences)) == set("ACGT")
    assert Counter(dna.junction) == {"EI": 674, "IE": 669, "N": 1646}
    assert np.array_equal(dna.y, np.where(dna.junction == "N", -1, 1))


def test_a_locus_groups_its_windows_of_every_kind():
    dna = datasets.splice()
    assert set(dna.junction[dna.locus == "ATRINS"]) == {"EI", "IE", "N"}
    assert not any("-" in locus for locus in dna.locus)


def test_changing_a_result_does_not_change_the_next():
    datasets.galaxies()[:] = 0
    assert datasets.galaxies().min() > 0


@pytest.mark.parametrize(
    ("name", "credit"),
    [("galaxies", "Roeder"), ("penguins", "Gorman"), ("splice", "CC BY 4.0")],
)
def test_credits_travel_with_the_data(name, credit):
    sources = resources.files(datasets).joinpath("SOURCES.md").read_text("utf-8")
    assert credit in sources.split(f"## {name}.csv")[1].split("##")[0]
    assert credit in getattr(datasets, name).__doc__
