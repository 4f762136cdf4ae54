"""Labels as people really write them, and text that stays text."""

import contextlib
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from magnum_capi.cli.commands.render import client_labels
from magnum_capi.cli.main import main
from magnum_capi.conf import Settings
from magnum_capi.errors import Code, InvalidInput
from magnum_capi.manifests.render import Renderer
from magnum_capi.spec import annotations, host, labels, names, record
from magnum_capi.spec.labels import reading
from magnum_capi.spec.versions import Version
from magnum_capi.status import reasons
from tests.support.planning import leaves, node_files, plan

BASE = plan({"auto_scaling_enabled": "true"})
QUICK = settings(max_examples=30, deadline=None, derandomize=True)
TRICKY = st.lists(
    st.sampled_from([*"\"'\\:#,;=%$`{}[]&*!|>- \n\t", "{{", "}}", "\x85", "\u2028", "\U0001f600"])
    | st.text(max_size=4),
    min_size=1,
    max_size=8,
).map("".join)


def read(**raw):
    return reading.read(raw, Settings())


def render(capsys, *words):
    code = main(["render", *words])
    out, err = capsys.readouterr()
    return code, list(yaml.load_all(out, yaml.CSafeLoader)), err


@pytest.mark.parametrize(
    "text", ["true", "True", " TRUE ", '"yes"', "'On'", "1", "true,true", "true,"]
)
def test_on(text):
    assert read(auto_scaling_enabled=text)[labels.AUTO_SCALING] is True


@pytest.mark.parametrize("text", ["false", "False", "no", "OFF", "0", "\u201cfalse\u201d"])
def test_off(text):
    assert read(auto_healing_enabled=text)[labels.AUTO_HEALING] is False


@pytest.mark.parametrize("text", ["v1.34.3", "1.34.3", " V1.34.3\r", "v1.34.3-rancher1"])
def test_versions(text):
    assert read(kube_tag=text)[labels.KUBE_TAG] == Version(34, 3)


@pytest.mark.parametrize("text", ["1.34", "v1.34.x"])
def test_a_minor_takes_the_images_patch(text):
    assert plan({"kube_tag": text}).record.cluster.version == "v1.34.3"


@pytest.mark.parametrize("text", ["a,b", "a;b", "a b", " a , b ,", '"a b"', '["a", "b"]', "a,b,a"])
def test_lists(text):
    assert read(extra_network_names=text)[labels.EXTRA_NETWORKS] == ("a", "b")


def test_quotes_keep_a_space_in_an_item():
    assert read(extra_network_names='"my net",b')[labels.EXTRA_NETWORKS] == ("my net", "b")


def test_labels_that_the_client_glued_together_come_apart():
    sent = client_labels(["auto_scaling_enabled=true,max_node_count=5,colour=red", "max_pods=50"])
    assert len(sent) == 2
    found = read(**sent)
    assert (found[labels.AUTO_SCALING], found[labels.MAX_NODES]) == (True, 5)
    assert found.notices == ("Label 'colour' is unknown and has no effect.",)


def test_free_text_may_look_like_a_label():
    assert read(oidc_groups_prefix="ou=a,dc=b")[labels.OIDC_GROUPS_PREFIX] == "ou=a,dc=b"


@pytest.mark.parametrize(
    ("name", "notice"),
    [
        ("auto_scaling_enable", "Did you mean auto_scaling_enabled?"),
        ("autoscaler_tag", "the operator chooses what runs on the management cluster"),
        ("calico_tag", "add-on versions follow the Kubernetes version"),
        ("kube_dashboard_enabled", "does not install that"),
    ],
)
def test_other_labels_are_reported_and_tolerated(name, notice):
    [found] = read(**{name: "x"}).notices
    assert notice in found


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (
            "--node-count 3 --labels auto_scaling_enabled=true,min_node_count=2,max_node_count=12,"
            "master_lb_floating_ip_enabled=true,api_master_lb_allowed_cidrs=198.51.100.0/24,"
            "api_master_lb_allowed_cidrs=203.0.113.7/32",
            ["max-size=12", "replicas=3", "CIDRs=198.51.100.0/24", "CIDRs=203.0.113.7/32"],
        ),
        (
            "--node-count 2 --labels boot_volume_type=ceph,boot_volume_size=60,"
            "auto_scaling_enabled=true,min_node_count=1,max_node_count=4",
            ["version=v1.34.3", "rootVolume.type=ceph", "ephemeral-disk=60Gi"],
        ),
        (
            "--labels kube_tag=v1.30.5,container_infra_prefix=registry.example.org/magnum/,"
            "availability_zone=QRIScloud,coredns_tag=1.11.1,cloud_provider_tag=v1.30.1,"
            "cinder_csi_enabled=true,docker_volume_type=standard,ingress_controller=octavia",
            ["imageRepository=registry.example.org/magnum", "failureDomain=QRIScloud"],
        ),
        (
            "--labels octavia_provider=ovn --labels capi_helm_chart_version=0.14.2 "
            "--labels kube_dashboard_enabled=false --labels monitoring_enabled=true "
            "--labels extra_network_names=storage-net\tbackup-net",
            ["provider=ovn", "lb-method=SOURCE_IP_PORT", "ports.nameSuffix=0"],
        ),
    ],
)
def test_label_sets_from_the_field(command, expected, capsys, tmp_path):
    config = tmp_path / "magnum.conf"
    config.write_bytes(b"[magnum_capi]\r\nmanagement_egress_cidrs = 192.0.2.1\r\n")
    code, objects, _ = render(capsys, *command.split(" "), "--config-file", str(config))
    assert code == 0
    found = list(leaves(objects))
    assert [end for end in expected if not any(leaf.endswith(end) for leaf in found)] == []


def test_render_masks_secrets_and_warns_on_stderr(capsys):
    code, objects, err = render(capsys, "--labels", "max_pod=5")
    assert (code, err.count("\n"), "Did you mean max_pods?" in err) == (0, 1, True)
    secrets = [obj for obj in objects if obj["kind"] == "Secret"]
    assert len(secrets) == 4
    assert {value for secret in secrets for value in secret["data"].values()} == {"********"}
    assert all(names.CLUSTER_UUID_LABEL in obj["metadata"]["labels"] for obj in objects)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--labels", "max_pods=many"], "max_pods cannot be 'many'"),
        (["--labels", "a=1,b,c=2"], "'b' is not KEY=VALUE"),
        (["--labels", "min_node_count=1,a=b", "--labels", "c=d"], "min_node_count cannot be"),
        (["--node-count", "-1"], "--node-count cannot be -1"),
        (["--config-file", "no-such.conf"], "no-such.conf cannot be read"),
    ],
)
def test_render_exits_2_on_bad_input(words, expected, capsys):
    code, objects, err = render(capsys, *words)
    assert (code, objects) == (2, [])
    assert expected in err


@settings(QUICK, max_examples=200)
@given(st.text() | TRICKY)
def test_any_text_survives_a_template(text):
    renderer = Renderer(BASE.record.cluster)
    assert renderer.data("config-map", data={"key": text})["data"] == {"key": text}


@QUICK
@given(TRICKY, TRICKY)
def test_any_name_and_role_stay_text_and_reach_nodes_only_as_label_values(name, role):
    planned = BASE.with_group(name, role=role, max_node_count=3)
    assert (
        planned.last("MachineDeployment")["metadata"]["annotations"][annotations.GROUP_NAME] == name
    )
    joining = planned.last("KubeadmConfigTemplate")["spec"]["template"]["spec"]["joinConfiguration"]
    arguments = {a["name"]: a["value"] for a in joining["nodeRegistration"]["kubeletExtraArgs"]}
    values = [pair.split("=")[1] for pair in arguments["node-labels"].split(",")]
    assert len(values) == 2
    assert all(names.LABEL_VALUE.fullmatch(value) for value in values)
    assert record.loads(record.dumps(planned.record)) == planned.record


def test_names_that_differ_keep_different_label_values():
    alike = ["a b", "a  b", "a/b", "a-b", "A b", "x" * 64, "x" * 65, "\u00e9", "\u00e8"]
    assert len({names.label_value(name) for name in alike}) == len(alike)


@QUICK
@given(st.sampled_from(["oidc_groups_prefix", "oidc_client_id", "boot_volume_type"]), TRICKY)
def test_label_text_is_refused_or_changes_one_value_and_brings_no_template_code(label, text):
    fixed = {"oidc_issuer_url": "https://i", "oidc_client_id": "c", "oidc_groups_prefix": "p"}
    fixed |= {"boot_volume_size": "20", "boot_volume_type": "t"}
    with contextlib.suppress(InvalidInput):
        planned = plan(fixed | {label: f"a{text}z"})
        bootstrap = planned.last("KubeadmControlPlane")["spec"]["kubeadmConfigSpec"]
        api_server = bootstrap["clusterConfiguration"]["apiServer"]
        assert [set(argument) for argument in api_server["extraArgs"]] == [{"name", "value"}] * 6
        assert not any(code in leaf for leaf in leaves(api_server) for code in ("{{", "{%", "{#"))


@settings(QUICK, max_examples=100)
@given(st.sampled_from(["http_proxy", "no_proxy", "insecure_registry"]), TRICKY)
def test_field_text_is_refused_or_stays_inside_its_quotes_in_node_files(field, text):
    with contextlib.suppress(InvalidInput):
        planned = plan(template={"http_proxy": "p", "insecure_registry": "r", field: f"h{text}"})
        files = node_files(planned.last("KubeadmConfigTemplate")["spec"]["template"]["spec"])
        files = {path: text for path, text in files.items() if "block-metadata" not in path}
        proxy, hosts = files.values()
        assert [line.count('"') for line in proxy.splitlines()] == [0, 2, 2]
        assert not set(proxy + hosts) & set("%$\\`")
        assert [path.count("/") for path in files] == [5, 5]


def test_an_ssh_keys_comment_stays_out_of_user_data():
    assert host.ssh_keys("ssh-rsa AAAA== me: {{ x }}\r\nssh-ed25519 BBBB\n") == (
        "ssh-rsa AAAA==",
        "ssh-ed25519 BBBB",
    )


@settings(QUICK, max_examples=600)
@given(
    st.sampled_from(sorted(labels.TABLE.by_name)) | st.text(max_size=8),
    st.text() | TRICKY | st.from_regex(r"[-+v]?[0-9.]{1,14}[a-z%/]{0,3}[0-9]{0,2}", fullmatch=True),
)
def test_the_label_parser_gives_a_value_or_a_refusal_that_names_a_label(name, text):
    try:
        reading.read({name: text}, Settings())
    except InvalidInput as refusal:
        assert str(refusal).startswith("Label ")


@pytest.mark.parametrize(
    "text", ["x" * 100_000, "\U0001f600" * 20_000, "\u4e2d" * 30_000, "\ud800\0"]
)
def test_reasons_fit_magnums_columns(text):
    fitted = reasons.fit(text)
    assert len(fitted.encode()) <= 65_535
    assert max(map(ord, fitted)) <= 0xFFFF
    entries = {f"nodegroup/{text[:255]}{i}": text for i in range(200)}
    health = reasons.fit_health(entries, {key: {text: Code.NODES} for key in entries})
    assert len(health) == 200
    assert len(json.dumps(health)) <= 65_535
