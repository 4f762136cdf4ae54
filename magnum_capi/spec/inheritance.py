"""Which labels are a cluster's or a group's own, and which it takes from its source.

Magnum copies a template's labels into a cluster's row, and a cluster's into a group's, and keeps no
trace of which the tenant gave. So that is worked out once, from the request, and then recorded.
Equal text says nothing later on: an edit or an upgrade can make any two values meet.
"""

from collections.abc import Collection, Mapping

from magnum_capi.conf import Settings
from magnum_capi.spec import labels
from magnum_capi.spec.labels import reading

Texts = Mapping[str, str]

# These describe one template's images, and say nothing of the next one's.
PER_TEMPLATE = (labels.KUBE_TAG.name, labels.GROUP_IMAGES.name)
_KNOWN = labels.TABLE.by_name


def sent(row: Texts, source: Texts) -> dict[str, str]:
    """The tenant's part of a new row's labels. Magnum copies all of the source's, or none."""
    copied = source if source.keys() <= row.keys() else {}
    return {key: text for key, text in row.items() if copied.get(key) != text}


def edited(own: Texts, old: Texts, new: Texts) -> dict[str, str]:
    """A group's own labels once the tenant has changed its row's from ``old`` to ``new``."""
    left = reading.canonical(new)
    changed = reading.canonical({key: text for key, text in new.items() if old.get(key) != text})
    return {name: text for name, text in own.items() if name in left} | changed


def followed(row: Texts, own: Collection[str], old: Texts, new: Texts) -> dict[str, str]:
    """A row's labels once its source has changed. One that it went without stays away."""
    mine, was, now = map(reading.canonical, (row, old, new))
    found = {
        name: now.get(name)
        if name not in own and mine.get(name) == was.get(name)
        else mine.get(name)
        for name in mine | now
    }
    return {name: text for name, text in found.items() if text is not None}


def securing(template: Texts, cluster: Texts, settings: Settings) -> dict[str, str]:
    """The template's labels that restrict or secure, and on which the cluster is silent."""
    found = {}
    for name, text in _left_out(template, cluster).items():
        if (label := _KNOWN[name]) in labels.SECURING:
            # A value that cannot be read is taken too, so that it is refused.
            value = reading.read_leniently({name: text}, settings).given.get(label)
            if value is None or labels.SECURING[label] in (None, value):
                found[name] = text
    return found


def notices(template: Texts, cluster: Texts, held: Collection[str]) -> list[str]:
    """For a new cluster, on what ``--labels`` has displaced."""
    said = [held_notice(held)] if held else []
    if lost := [name for name in _left_out(template, cluster) if name not in held]:
        said.append(
            f"The cluster goes without its template's {', '.join(lost)}, since its labels were "
            "given without --merge-labels."
        )
    return said


def held_notice(held: Collection[str]) -> str:
    return (
        f"The cluster takes {', '.join(held)} from its template, since leaving a label out lifts "
        "no restriction."
    )


def _left_out(template: Texts, cluster: Texts) -> dict[str, str]:
    mentioned = {*reading.canonical(cluster), *PER_TEMPLATE}
    return {
        name: text
        for name, text in reading.canonical(template).items()
        if text and name in _KNOWN and name not in mentioned
    }
