"""The names that Kubernetes' own programs accept. On any other they exit, and no node starts."""

from collections.abc import Sequence

from magnum_capi.spec import causes, versions
from magnum_capi.spec.labels.label import Label
from magnum_capi.spec.labels.reading import shown

_EVER = range(1000)
# fmt: off
ADMISSION_PLUGINS = {
    **dict.fromkeys((
        "AlwaysAdmit", "AlwaysDeny", "AlwaysPullImages", "CertificateApproval",
        "CertificateSigning", "CertificateSubjectRestriction", "ClusterTrustBundleAttest",
        "DefaultIngressClass", "DefaultStorageClass", "DefaultTolerationSeconds",
        "DenyServiceExternalIPs", "EventRateLimit", "ExtendedResourceToleration",
        "ImagePolicyWebhook", "LimitPodHardAntiAffinityTopology", "LimitRanger",
        "MutatingAdmissionWebhook", "NamespaceAutoProvision", "NamespaceExists",
        "NamespaceLifecycle", "NodeRestriction", "OwnerReferencesPermissionEnforcement",
        "PersistentVolumeClaimResize", "PodNodeSelector", "PodSecurity",
        "PodTolerationRestriction", "Priority", "ResourceQuota", "RuntimeClass", "ServiceAccount",
        "StorageObjectInUseProtection", "TaintNodesByCondition", "ValidatingAdmissionPolicy",
        "ValidatingAdmissionWebhook",
    ), _EVER),
    "PodSecurityPolicy": _EVER[:25],
    "SecurityContextDeny": _EVER[:30],
    "PersistentVolumeLabel": _EVER[:31],
    "MutatingAdmissionPolicy": _EVER[32:],
    "PodTopologyLabels": _EVER[33:],
    "NodeDeclaredFeatureValidator": _EVER[35:],
    "PodGroupProtection": _EVER[36:],
    "PodResizeValidator": _EVER[36:],
}
CIPHERS = tuple(f"TLS_{name}" for name in (
    "AES_128_GCM_SHA256", "AES_256_GCM_SHA384", "CHACHA20_POLY1305_SHA256",
    *(f"ECDHE_{key}_WITH_{cipher}" for key in ("ECDSA", "RSA") for cipher in (
        "AES_128_CBC_SHA", "AES_128_CBC_SHA256", "AES_128_GCM_SHA256", "AES_256_CBC_SHA",
        "AES_256_GCM_SHA384", "CHACHA20_POLY1305", "CHACHA20_POLY1305_SHA256", "RC4_128_SHA",
    )),
    "ECDHE_RSA_WITH_3DES_EDE_CBC_SHA",
    *(f"RSA_WITH_{cipher}" for cipher in (
        "3DES_EDE_CBC_SHA", "AES_128_CBC_SHA", "AES_128_CBC_SHA256", "AES_128_GCM_SHA256",
        "AES_256_CBC_SHA", "AES_256_GCM_SHA384", "RC4_128_SHA",
    )),
))
# fmt: on
# Go serves no HTTP/2, and so nothing at all, without one of these.
HTTP2_CIPHERS = tuple(f"TLS_ECDHE_{key}_WITH_AES_128_GCM_SHA256" for key in ("RSA", "ECDSA"))
_NEEDS_A_FILE = "needs a configuration file that this driver does not write"
_UNUSABLE = {
    "AlwaysDeny": "would refuse every request",
    "EventRateLimit": _NEEDS_A_FILE,
    "ImagePolicyWebhook": _NEEDS_A_FILE,
}

ListLabel = Label[tuple[str, ...]]


def admission_plugins(label: ListLabel, typed: Sequence[str], minor: int) -> list[str]:
    found = [causes.in_any_case(each, ADMISSION_PLUGINS) or each for each in typed]
    causes.refuse(
        f"Label {label.name}: {shown(name)} {fault}"
        for name in found
        if (fault := _plugin_fault(name, minor))
    )
    return found


def ciphers(label: ListLabel, typed: Sequence[str]) -> list[str]:
    found = list(dict.fromkeys(each.upper() for each in typed))
    faults = [
        f"{shown(name)} is no cipher suite of Go's. {_cure(name, CIPHERS)}"
        for name in found
        if name not in CIPHERS
    ]
    if found and not set(found) & set(HTTP2_CIPHERS):
        faults.append(f"HTTP/2 needs {HTTP2_CIPHERS[0]}. Add it.")
    causes.refuse(f"Label {label.name}: {fault}" for fault in faults)
    return found


def _plugin_fault(name: str, minor: int) -> str | None:
    if name in _UNUSABLE:
        return f"{_UNUSABLE[name]}. Drop it."
    if name in ADMISSION_PLUGINS:
        known = minor in ADMISSION_PLUGINS[name]
        return None if known else f"is not in Kubernetes v1.{minor}. Drop it."
    if minor > versions.SUPPORTED_MINORS[-1]:
        return None  # A later release may have added it.
    return f"is no admission plug-in. {_cure(name, tuple(ADMISSION_PLUGINS))}"


def _cure(name: str, known: Sequence[str]) -> str:
    return f"Did you mean {near}?" if (near := causes.nearest(name, known)) else "Drop it."
