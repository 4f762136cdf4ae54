"""``--wait`` gives a request's own outcome, whatever the polls do between the client's looks."""

from types import SimpleNamespace

import pytest
from osc_lib.exceptions import CommandError

from magnum_capi import osc
from tests.support.rig.cluster import MASTER, WORKER
from tests.support.rig.looks import nodes, refusal
from tests.support.rig.scenes import CREATED


@pytest.fixture
def cluster(rig):
    return rig.start(*CREATED)


@pytest.fixture
def wait(rig, cluster, monkeypatch):
    """Runs the command. The conductor takes it up in its first pause, after which ``then`` runs."""

    def group(_, reference):
        [row] = (g for g in cluster.groups.values() if reference in (g["name"], g["uuid"]))
        return SimpleNamespace(**row)

    def run(command, line, *, first=lambda: None, then=lambda: None):
        sent = []

        def update(_, name, patch):
            first()
            sent.append({each["path"].removeprefix("/labels/"): each["value"] for each in patch})

        def pause(_):
            if not sent:
                return rig.settle()
            labels = {key.removeprefix("cluster--"): text for key, text in sent.pop().items()}
            (cluster.label if command is osc.SetLabels else cluster.relabel)(**labels).finish()
            return then()

        monkeypatch.setattr(osc, "time", SimpleNamespace(sleep=pause, monotonic=lambda: 0))
        magnum = SimpleNamespace(
            nodegroups=SimpleNamespace(get=group, update=update),
            clusters=SimpleNamespace(get=lambda _: SimpleNamespace(**cluster.row)),
        )
        app = SimpleNamespace(client_manager=SimpleNamespace(container_infra=magnum))
        made = command(app, None)
        made.take_action(made.get_parser("").parse_args(f"{cluster.name} --wait {line}".split()))

    return run


@pytest.mark.parametrize("polled", [False, True])
@pytest.mark.parametrize(
    ("command", "line", "why"),
    [
        (osc.SetClusterLabels, "kube_tag=v1.35.1", "kube_tag cannot change"),
        (osc.SetLabels, f"{WORKER} max_pods=many", "cannot be 'many'"),
    ],
)
def test_a_refusal_fails_the_command_each_time(rig, cluster, wait, command, line, why, polled):
    for _ in range(2):
        with pytest.raises(CommandError, match=why):
            wait(command, line, then=rig.settle if polled else lambda: None)


@pytest.mark.parametrize("cleared", ["never", "before", "meanwhile"])
@pytest.mark.parametrize(
    ("command", "line", "workers"),
    [(osc.SetClusterLabels, "autoscaler_scan_interval=30s", True), (osc.Hibernate, "", False)],
)
def test_an_earlier_refusal_fails_no_later_command(
    rig, cluster, wait, capsys, command, line, workers, cleared
):
    assert "cannot change" in refusal(cluster.relabel(kube_tag="v1.35.1"))
    if cleared == "before":
        rig.settle()
    wait(command, line, first=rig.settle if cleared == "meanwhile" else lambda: None)
    assert capsys.readouterr().out.endswith("UPDATE_COMPLETE\n")
    assert (cluster.groups[MASTER]["status_reason"], bool(nodes(cluster, WORKER))) == (
        None,
        workers,
    )


def test_it_waits_for_a_group_that_is_busy_under_a_complete_cluster(rig, cluster, wait):
    def complete():
        """As a poll that saw no busy group between Magnum's mark and the driver's."""
        update = "UPDATE cluster SET status = 'UPDATE_COMPLETE' WHERE uuid = ?"
        rig.database.execute(update, cluster.uuid)

    assert nodes(cluster, WORKER)
    wait(osc.Hibernate, "", then=complete)
    assert not nodes(cluster, WORKER)
