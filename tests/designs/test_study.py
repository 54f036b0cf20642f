import duckdb
import pytest

import duckipw
from duckipw.designs import NAMES, study_design
from duckipw.designs.point import PARTICULAR


@pytest.mark.parametrize(
    ("arguments", "message"), [({"design": "pont"}, "Unknown design 'pont'"), ({"unit": 3}, "unit must be one name")]
)
def test_a_bad_design_is_refused(arguments, message):
    with pytest.raises(duckipw.InputError, match=message):
        duckipw.fit(duckdb.connect(), "t", treatment="z", **arguments)


def test_every_argument_of_one_design_is_refused_by_the_others():
    assert set(PARTICULAR) == {argument for name in NAMES for argument in study_design(name).takes}
