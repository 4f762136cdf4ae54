"""What an operator sets up around the conductor: own templates, and Magnum's stock log format."""

import re
from pathlib import Path

import pytest
from oslo_log import _options as log_options

from magnum_capi import kinds
from tests.support.logs import MagnumLog
from tests.support.waiting import eventually

STOCK_FORMATS = {
    f"DEFAULT.{option.dest}": option.default
    for option in log_options.log_opts
    if option.dest in ("logging_context_format_string", "logging_default_format_string")
}
TEMPLATES = Path(__file__).parents[1] / "data" / "template_dir"


@pytest.mark.private_sandbox(config={**STOCK_FORMATS, "magnum_capi.template_dir": str(TEMPLATES)})
def test_own_templates_and_the_stock_log(sandbox, tenant):
    log = MagnumLog(sandbox)
    cluster = tenant.create_cluster(labels={"auto_scaling_enabled": "true"})
    cluster.wait_for("CREATE_COMPLETE")

    account = cluster.kube.get(kinds.SERVICE_ACCOUNT, cluster.namespace, "cluster-autoscaler")
    assert account["imagePullSecrets"] == [{"name": cluster.names.cluster}]

    def request_ids(text):
        lines = [line for line in log.lines() if text in line and cluster.uuid in line]
        return {match[0] for line in lines if (match := re.search(r"req-[-0-9a-f]{36}", line))}

    # Only a health poll looks at a settled cluster.
    by_status_poll = request_ids("Created ServiceAccount")
    cluster.kube.delete(account)
    by_health_poll = eventually(lambda: request_ids("Created ServiceAccount") - by_status_poll)
    by_operation = request_ids("Handled cluster_create")
    assert len(by_operation) == len(by_status_poll) == len(by_health_poll) == 1
    assert request_ids("Created Namespace") == by_operation != by_status_poll

    # Also the lines that do not name a cluster themselves, such as the cloud's requests.
    own = [line for line in log.lines() if re.search(r" [A-Z]+ magnum_capi\.(?!kube\.)", line)]
    assert any("magnum_capi.cloud.client" in line and cluster.uuid in line for line in own)
    tagged = re.compile(r"\[\S+ req-[-0-9a-f]{36} .*\] \[instance: [-0-9a-f]{36}\] ")
    assert [line for line in own if not tagged.search(line)] == []
