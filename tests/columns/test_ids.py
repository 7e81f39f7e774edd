"""What a column's name and its exact counts say about whether it holds ids."""

import numpy as np
import pytest

from tabveil.columns.names import is_id
from tabveil.columns.personal import holds_ids

IDS = ["id", "userID", "id_student", "patientid", "patient_nbr", "SEQN", "Case No.", "home phone"]
OTHERS = ["education_num", "paid", "PhoneMinutes", "key_count", "num_children", "width"]


@pytest.mark.parametrize("name", IDS + OTHERS)
def test_names_of_ids(name):
    assert is_id(name) == (name in IDS)


def test_values_that_never_repeat_are_ids_only_if_they_are_dense_or_of_one_length():
    once, serial = np.ones(500), np.arange(500.0)
    assert holds_ids("x", once, serial) and holds_ids("x", once, 10**8 + 7919 * serial)
    assert not holds_ids("x", once, 100 * serial) and not holds_ids("x", once, serial / 2)
    assert holds_ids("x", once, 100 * serial, subsampling=100)
    assert holds_ids("x_id", 5 * once, serial) and not holds_ids("x", 5 * once, serial)
    assert holds_ids("x", once) and not holds_ids("x_id", 50 * once)
