import pytest

from magnum_capi.objects import state
from magnum_capi.objects.cloud_errors import CloudError
from magnum_capi.objects.history import CountChange, Why
from magnum_capi.objects.state import EMPTY, Awaited, Hold, Split
from magnum_capi.spec.annotations import STATE
from tests.support.views import WORKER, settled

# As release 0.2.0 wrote them.
SEPARATE = {
    "agreed-count": ("2,4", {"agreed": {2, 4}}),
    "awaited": ('{"count":3,"since":9,"rollout":true,"replaces":["a"]}',
                {"awaited": Awaited(3, 9, True, ("a",))}),
    "holds": ('{"a":{"attempt":1,"cause":"No valid host","until":9}}',
              {"holds": {"a": Hold(9, 1, "No valid host", CloudError.NO_HOST)}}),
    "history": ('[[9,2,4,"resize"]]', {"history": (CountChange(9, 2, 4, Why.RESIZE),)}),
    "split": ('{"stamp":7,"moves":{"a":[2,1]},"refused":true}',
              {"split": Split(7, {"a": (2, 1)}, True)}),
    "split-applied": ("7", {"split_applied": 7}),
    "server-retries": ("2,9", {"retries": (2, 9)}),
}  # fmt: skip


@pytest.mark.parametrize("name", SEPARATE)
def test_an_earlier_releases_annotation_is_read_and_then_replaced(name):
    key, (text, fields) = f"magnum.openstack.org/{name}", SEPARATE[name]
    found = state.decode({key: text})
    assert found == EMPTY.but(**fields)
    case = settled().scalable(WORKER, {key: text}, state=found)
    written = case.view.scalable(case.spec(WORKER)).noting(waiting=True)
    assert (written.pop(key), list(written)) == (None, [STATE])
    assert state.decode(written) == found.but(waiting=True)
    assert state.decode({key: ""}) == state.decode({key: "[{"}) == EMPTY
