import duckdb
import pytest

import duckipw


@pytest.mark.parametrize(
    ("arguments", "message"), [({"design": "pont"}, "Unknown design 'pont'"), ({"unit": 3}, "unit must be one name")]
)
def test_a_bad_design_is_refused(arguments, message):
    with pytest.raises(duckipw.InputError, match=message):
        duckipw.fit(duckdb.connect(), "t", treatment="z", **arguments)
