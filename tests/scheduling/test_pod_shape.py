"""The validation of the `shapes` setting."""

import pytest
from pydantic import TypeAdapter, ValidationError

from report.scheduling.pod_shape import NamedShape

validate = TypeAdapter(NamedShape).validate_python


def test_bare_numbers_are_quantities():
    shape = validate({"requests": {"cpu": 0.5, "nvidia.com/gpu": 1}, "tolerations": [{"operator": "Exists"}]})
    assert shape.requests == {"cpu": "0.5", "nvidia.com/gpu": "1"}
    assert shape.spec.tolerations[0].operator == "Exists"


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"requests": {"memory": "8GB"}}, "not a Kubernetes quantity"),
        ({"requests": {"gpu": 1}}, "nvidia.com/gpu"),
        ({"requests": {}, "nodeSelector": {}}, "nodeSelector"),
        ({"requests": {}, "tolerations": [{"operator": "exists"}]}, "Exists"),
    ],
)
def test_an_invalid_shape_is_rejected(setting, words):
    with pytest.raises(ValidationError, match=words):
        validate(setting)
