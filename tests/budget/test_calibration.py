"""In CI, test_density.py holds the draws and the density to the same definition, and test_use.py samples."""

import pytest

from tests.budget.calibration import build, calibrate


@pytest.mark.slow
def test_the_ranks_of_the_truth_are_uniform():
    p_values, _ = calibrate(build("poisson"), 200)
    assert min(p_values.values()) > 1e-3
