"""What every node gets: the SSH key, the proxies, the registries and the baseline."""

import dataclasses
import re

from magnum_capi.addons.network import CILIUM, COREDNS_TAGS
from magnum_capi.conf import Settings, entries, misconfigured
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import labels
from magnum_capi.spec.fields import TemplateRow
from magnum_capi.spec.labels.reading import Labels, parse, shown
from magnum_capi.spec.labels.values import ListOf, Text, unquote
from magnum_capi.spec.model import Baseline, HostSpec, NetworkSpec, Pairs

_HOST = r"(\[[0-9A-Fa-f:]+\]|[A-Za-z0-9][A-Za-z0-9_.-]*)(:[0-9]{1,5})?"
# A pod on the host's network can read the user data, so a proxy's password cannot go there.
_PROXY = Text("a URL with no user name or password", rf"((https?|socks5)://)?{_HOST}/?")
_NO_PROXY = ListOf(Text("a host, domain or CIDR", r"[A-Za-z0-9_.*:/\[\]-]+"))
_REGISTRY = Text("host[:port]", rf"(https?://)?{_HOST}/?")
_MIRROR = re.compile(rf"(?P<registry>{_HOST}) *= *(?P<url>https?://{_HOST}(/[\w.-]+)*)/?", re.A)
# The comment is left off: Cluster API writes the key into user data unquoted.
_SSH_KEY = re.compile(r"^\s*((?:ssh|ecdsa|sk)-[\w@.-]+) +([A-Za-z0-9+/]+=*)(?:\s|$)", re.M | re.A)


def ssh_keys(public_key: str) -> tuple[str, ...]:
    keys = tuple(f"{kind} {key}" for kind, key in _SSH_KEY.findall(public_key))
    if not keys:
        raise InvalidInput(
            "Field keypair: that keypair holds no SSH public key. Name one that does."
        )
    return keys


def resolve(
    template: TemplateRow,
    given: Labels,
    minor: int,
    network: NetworkSpec,
    login: HostSpec,
    settings: Settings,
) -> HostSpec:
    insecure = _unless_off("Field insecure_registry", template.insecure_registry)
    if insecure:
        insecure = parse("Field insecure_registry", _REGISTRY, insecure)
    baseline = Baseline(
        block_metadata=given[labels.BLOCK_METADATA],
        registry_mirrors=_mirrors(settings),
        reserve=True,
        await_volumes=True,
        defragment_with_crictl=False,
        block_envoy=given[labels.BLOCK_METADATA] and network.driver == CILIUM.name,
        image_repository=image_registry(given),
    )
    return HostSpec(
        ssh_user=login.ssh_user,
        ssh_keys=login.ssh_keys,
        proxy_environment=_proxy_environment(template, network),
        insecure_registry=insecure.rpartition("://")[2].rstrip("/") if insecure else None,
        image_registry=image_registry(given),
        worker_baseline=baseline,
        control_plane_baseline=dataclasses.replace(
            baseline,
            dns_budget=True,
            defragment_etcd=True,
            proxy_api_server=True,
            coredns_tag=COREDNS_TAGS.get(minor),
        ),
    )


def image_registry(given: Labels) -> str | None:
    prefix = _unless_off(f"Label {labels.IMAGE_REGISTRY.name}", given.get(labels.IMAGE_REGISTRY))
    return prefix and prefix.rstrip("/")


def _mirrors(settings: Settings) -> Pairs:
    found: dict[str, str] = {}
    for number, entry in enumerate(entries(settings.registry_mirrors), start=1):
        # The entry is not repeated, since it may hold a password.
        if not (match := _MIRROR.fullmatch(entry)):
            raise misconfigured(
                f"registry_mirrors: entry {number} is not like docker.io=https://mirror.example. "
                "A URL cannot hold a password, which would land in user data."
            )
        if found.setdefault(match["registry"].lower(), match["url"]) != match["url"]:
            raise misconfigured(f"registry_mirrors: {match['registry']} has two mirrors.")
    return tuple(sorted(found.items()))


def _unless_off(source: str, text: str | None) -> str | None:
    """An upgrade keeps what its template leaves unset, so this is how a template turns it off.

    Each of these words is also a valid host name, which nobody who types it means.
    """
    word = unquote(text or "").lower()
    if word in ("true", "yes", "on", "1"):
        raise InvalidInput(
            f"{source} cannot be {shown(word)}: it is no switch. Name a host, or use none."
        )
    return None if word in ("", "none", "null", "false", "no", "off", "0") else text


def _proxy_environment(template: TemplateRow, network: NetworkSpec) -> Pairs:
    proxies = [
        (field.upper(), parse(f"Field {field}", _PROXY, text))
        for field, text in (
            ("http_proxy", _unless_off("Field http_proxy", template.http_proxy)),
            ("https_proxy", _unless_off("Field https_proxy", template.https_proxy)),
        )
        if text
    ]
    if not proxies:
        return ()
    exceptions = _unless_off("Field no_proxy", template.no_proxy)
    direct = [
        *(parse("Field no_proxy", _NO_PROXY, exceptions) if exceptions else ()),
        *("localhost", "127.0.0.1", "169.254.169.254", ".svc", f".{network.dns_domain}"),
        *(network.node_cidr, network.pod_cidr, network.service_cidr),
    ]
    return (*proxies, ("NO_PROXY", ",".join(dict.fromkeys(direct))))
