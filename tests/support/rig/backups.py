"""A backup of every store at every write, and restores of any of them, alone or together."""

import enum
from typing import NamedTuple

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.objects import deleting, name
from magnum_capi.spec import names


class Store(enum.Enum):
    ROWS = "Magnum's database"
    RECORD = "the record"
    SECRET = "the cloud Secret"
    OBJECTS = "the other objects"


class Moment(NamedTuple):
    at: int  # the length of the log
    rows: object
    api: object
    lineage: object


def store_of(obj):
    own = {
        (kinds.CONFIG_MAP.name, names.RECORD): Store.RECORD,
        (kinds.SECRET.name, names.CLOUD_SECRET): Store.SECRET,
    }
    return own.get((obj["kind"], name(obj)), Store.OBJECTS)


class Backups:
    def __init__(self, rig):
        self.rig, self.moments = rig, []

    def take(self, *, rows_changed=True):
        rig = self.rig
        rows = rig.database.dump() if rows_changed or not self.moments else self.moments[-1].rows
        self.moments.append(
            Moment(len(rig.log), rows, rig.api.copy(), rig.referee.losses.lineage())
        )
        return self.moments[-1]

    def restore(self, moment, *stores):
        """The cloud, and with it Keystone, never goes back."""
        rig = self.rig
        if Store.ROWS in stores:
            rig.stop_tasks()  # Nobody restores a database under a running Magnum.
        rig.note(f"an operator restores {[each.value for each in stores]} to line {moment.at}")
        rig.referee.restoring(moment, stores)
        if Store.ROWS in stores:
            rig.database.load(moment.rows)
        self._restore_objects(moment, stores)
        if Store.OBJECTS in stores:
            rig.forget_controllers()
        rig.wait(1)

    def _restore_objects(self, moment, stores):
        home = self.rig.cluster.names.namespace
        namespace = self.rig.kube.get(kinds.NAMESPACE, None, home)
        if not namespace or deleting(namespace):
            return

        def chosen(api):
            inside = (obj for obj in api.everything(home) if obj["kind"] != kinds.NAMESPACE.name)
            return {(obj["kind"], name(obj)): obj for obj in inside if store_of(obj) in stores}

        now, then = chosen(self.rig.api), chosen(moment.api)
        for key in {**now, **then}:
            if now.get(key) is not then.get(key):
                self.rig.api.overwrite(now.get(key), then.get(key))
