import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from surefoot.stats.exact import chance_of_such_a_rise

counts = st.integers(0, 40)


@given(counts, counts, counts, counts)
def test_it_is_fishers_one_sided_test(hits_before, misses_before, hits_after, misses_after):
    expected = fisher_exact([[hits_after, misses_after], [hits_before, misses_before]], "greater").pvalue
    found = chance_of_such_a_rise(
        hits_before, hits_before + misses_before, hits_after, hits_after + misses_after
    )
    assert found == pytest.approx(expected)
