"""Delivers the operator's add-ons, CA bundle and addresses to a cluster. No node changes."""

import dataclasses
from dataclasses import dataclass, field

from magnum_capi.addons.network import CILIUM
from magnum_capi.kinds import Object
from magnum_capi.manifests import addons as addon_manifests
from magnum_capi.manifests import credential as credential_manifests
from magnum_capi.manifests import metadata_block
from magnum_capi.manifests.render import annotated
from magnum_capi.objects import changes
from magnum_capi.objects.changes import Field
from magnum_capi.objects.raw import dig, stamp_of
from magnum_capi.plan import allow_list, operation
from magnum_capi.plan.actions import Action, Patch, Ref, SaveRecord, SwapCredential
from magnum_capi.plan.commits import Commit, upgrade
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, in_force, labels, record
from magnum_capi.spec.addons import refresh
from magnum_capi.spec.addons.refresh import ALLOW_LIST, CA_BUNDLE, Overrides
from magnum_capi.spec.model import About
from magnum_capi.spec.record import Kind, Record, Releases, Trial


@dataclass(frozen=True, slots=True)
class Lag:
    """How an add-on, or the like, differs from the operator's current settings."""

    name: str
    summary: str
    fields: tuple[Field, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}: {self.summary}"


@dataclass(frozen=True, slots=True)
class Refresh:
    lags: tuple[Lag, ...]
    notes: tuple[str, ...]
    record: Record
    writes: tuple[Action, ...] = field(default=(), repr=False)  # those besides the record

    def commit(self, view: View, trial: Trial) -> Commit:
        """The conductors do the rest. Nothing changes before the record has noted the trial."""
        noted = (SaveRecord(view.record.with_trial(trial)),) if self.writes else ()
        return (*noted, *self.writes, SaveRecord(self.record.with_trial(trial)))


@dataclass(frozen=True, slots=True)
class Trust:
    """The cluster's cloud Secret, and how the options say to verify the cloud."""

    secret: Object | None = field(repr=False)
    ca_bundle: str | None
    verify: bool


def resolved(view: View, overrides: Overrides, trust: Trust) -> Refresh:
    before = view.record
    cluster, notes = refresh.resolve(before, view.settings, overrides)
    releases = upgrade.releases(view, cluster)
    access = of_allow_list(view)
    lags = [*access.lags, *_of_releases(before, releases)]
    secret, bundle_at, kept = _bundle(view, trust, reset=CA_BUNDLE in overrides.reset)
    if bundle_at != before.bundle_at:
        lags.append(Lag(CA_BUNDLE, "changed"))
    if (block := _metadata_block(view)) != cluster.metadata_block:
        lags.append(
            Lag(metadata_block.COMPONENT, "changed" if cluster.metadata_block else "install")
        )
        cluster = dataclasses.replace(cluster, metadata_block=block)
        cluster = cluster.without_notices(About.OPEN_METADATA)
    after = dataclasses.replace(before, cluster=cluster, bundle_at=bundle_at)
    after = operation.begun(after, Kind.REFRESH, "", releases)
    # The Secret comes before the record, or pods would restart into the old.
    swap = (SwapCredential(secret),) if secret else ()
    return Refresh(tuple(lags), (*notes, *kept), after, (*access.writes, *swap))


def of_allow_list(view: View) -> Refresh:
    """Only the part that lets the management cluster in."""
    found = view.infrastructure
    if not (found and (edit := allow_list.wanted(view, found))):
        return Refresh((), (), view.record)
    was, now = set(found.allowed_cidrs), set(edit.cidrs)
    moves = {"adds": sorted(now - was), "drops": sorted(was - now)}
    summary = " and ".join(f"{verb} {' '.join(cidrs)}" for verb, cidrs in moves.items() if cidrs)
    return Refresh((Lag(ALLOW_LIST, summary),), (), view.record, (Patch(Ref.to(found), (edit,)),))


def chart_versions(releases: Releases) -> dict[str, str]:
    found = addon_manifests.thawed(releases, "")
    return {obj["metadata"]["name"]: _version(obj) for obj in found}


def _version(release: Object) -> str:
    return str(dig(release, "spec", "chart", "spec", "version"))


def _of_releases(stored: Record, wanted: Releases) -> list[Lag]:
    running = stored.all_releases[-1]
    old, new = (
        {obj["metadata"]["name"]: obj for obj in addon_manifests.thawed(each, "")}
        for each in (running, dataclasses.replace(wanted, asked_at=running.asked_at))
    )
    lags = []
    for name in old | new:
        if name not in new:
            lags.append(Lag(name, "uninstall"))
        elif name not in old:
            lags.append(Lag(name, f"install {_version(new[name])}"))
        elif differing := changes.fields(old[name], new[name]):
            was, now = _version(old[name]), _version(new[name])
            lags.append(Lag(name, "settings" if was == now else f"{was} -> {now}", differing))
    return lags


def _metadata_block(view: View) -> str:
    """Any other node gets the rules by being replaced, in an upgrade."""
    cluster = view.record.cluster
    had, envoy = cluster.host.control_plane_baseline, cluster.network.driver == CILIUM.name
    if cluster.endpoint.load_balancer or (had.block_metadata and had.block_envoy == envoy):
        return cluster.metadata_block
    if not in_force.cluster_labels(view.record, view.settings)[labels.BLOCK_METADATA]:
        return cluster.metadata_block
    return metadata_block.daemon_set(view.renderer, envoy=envoy)


def _bundle(view: View, trust: Trust, *, reset: bool) -> tuple[Object | None, int, tuple[str, ...]]:
    """The Secret to write, the stamp that its readers are to restart for, and notes."""
    recorded, live = view.record.bundle_at, trust.secret
    if not live:
        return None, recorded, ()
    held, noted_on_secret = credential_manifests.from_secret(live), live["metadata"]["annotations"]
    # Higher than the record's if a refresh was ended between its two writes.
    written = max(recorded, stamp_of(noted_on_secret, annotations.BUNDLE_AT))
    wanted = dataclasses.replace(held, ca_bundle=trust.ca_bundle, verify=trust.verify)
    if wanted == held:
        return None, written, ()
    if not (wanted.ca_bundle or reset) and (held.ca_bundle or not wanted.verify):
        note = "It keeps verifying the cloud as before, although no option asks for that."
        return None, written, (f"{note} --reset {CA_BUNDLE} follows the options.",)
    stamp = record.stamp(view.now, written)
    secret = credential_manifests.secret(
        view.renderer, wanted, stamp_of(noted_on_secret, annotations.ASKED_AT)
    )
    return annotated(secret, {annotations.BUNDLE_AT: str(stamp)}), stamp, ()
