"""The cluster's application credential. A rotation commits in its Secret. The record follows."""

import dataclasses
from collections.abc import Iterator

from magnum_capi import kinds
from magnum_capi.errors import Code
from magnum_capi.plan import outbox
from magnum_capi.plan.actions import Confirm, CopyCredential, Need, Ref, Revoke, SaveRecord, Step
from magnum_capi.plan.view import View
from magnum_capi.spec import names
from magnum_capi.spec.record import CredentialRef, Record
from magnum_capi.status.findings import CREDENTIAL, Fault

CURE = "Run 'openstack coe credential rotate' as a member of the cluster's project."


def in_secret(view: View) -> CredentialRef | None:
    if not (view.secret and view.secret.credential):
        return None
    credential_id, _, user_id = view.secret.credential.partition("/")
    return CredentialRef(credential_id, user_id, view.secret.asked_at)


def is_rotating(view: View) -> bool:
    """Whether the Secret holds a credential that the record has yet to take up."""
    found, record = in_secret(view), view.record
    known = {each.id for each in (record.credential, *record.retired_credentials)}
    return bool(found and found.id not in known and found.asked_at >= record.credential.asked_at)


def take_up(view: View) -> Iterator[Step | Fault]:
    found = in_secret(view)
    if found and is_rotating(view):
        record = with_credential(view.record, found)
        owned = dataclasses.replace(view.row, user_id=found.user_id)
        yield Step(None, (SaveRecord(outbox.with_changes(record, view.row, owned)),))
    elif found and found.id != view.record.credential.id:
        text = "The management cluster holds an older credential than the cluster's record"
        yield Fault(CREDENTIAL, Code.CREDENTIAL, f"{text}. None is revoked. {CURE}")
        return
    yield Step(CREDENTIAL, copies(view))


def copies(view: View) -> tuple[CopyCredential, ...]:
    """CAPO and the add-ons of an adopted cluster read the other driver's Secrets."""
    held = view.secret and view.secret.credential
    behind = (each for each in view.credential_copies if held and each.credential != held)
    return tuple(CopyCredential(Ref.to(each)) for each in behind if not each.deleting)


def with_credential(record: Record, new: CredentialRef) -> Record:
    retired = (*record.retired_credentials, record.credential)
    return dataclasses.replace(
        record,
        credential=new,
        retired_credentials=tuple(each for each in retired if each.id != new.id),
        credential_owners=tuple(dict.fromkeys((*record.credential_owners, new.user_id))),
    )


def revocation(view: View) -> Iterator[Step | Need | Fault]:
    """For once the add-ons run with the new credential."""
    record, found = view.record, in_secret(view)
    if not record.retired_credentials or not found or found.id != record.credential.id:
        return
    if view.names.adopted and (users := view.probes.credential_users) != "":
        if users is None:
            yield Need.CREDENTIAL_USERS
        else:
            text = f"The old credential stays valid until the add-ons have the new one. {users}"
            yield Fault(CREDENTIAL, Code.CREDENTIAL, text)
    elif view.probes.credential is None:
        yield from () if CREDENTIAL in view.failures else [Need.CREDENTIAL]
    elif view.probes.credential == (found.id, False):
        yield dead(found)
    elif view.probes.credential == (found.id, True):
        done = SaveRecord(dataclasses.replace(record, retired_credentials=()))
        still_held = Confirm(Ref(kinds.SECRET, names.CLOUD_SECRET))
        yield Step(CREDENTIAL, (still_held, Revoke(record.retired_credentials), done))


def dead(held: CredentialRef) -> Fault:
    text = f"Application credential {held.id} of user {held.user_id} no longer works. {CURE}"
    return Fault(CREDENTIAL, Code.CREDENTIAL, text)
