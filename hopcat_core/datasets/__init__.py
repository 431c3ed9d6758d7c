"""Named sets of rows in Hop's data set format: the inputs and golden results of tests."""

from hopcat_core.datasets.check import Difference, assert_data_set, check_data_set
from hopcat_core.datasets.origin import rows_from
from hopcat_core.datasets.store import read_data_set, write_data_set

__all__ = ["Difference", "assert_data_set", "check_data_set", "read_data_set", "rows_from", "write_data_set"]
