"""Uses the cache and its queue before and after a fork, on native or green threads."""

import os
import sys


def main(threads, kubeconfig, slow_kubeconfig, uuid):
    if threads == "green":
        import eventlet

        eventlet.monkey_patch()

    from magnum_capi import conf
    from magnum_capi.engine import polls, runtime  # noqa: F401
    from magnum_capi.errors import Unavailable
    from magnum_capi.kinds import CONFIG_MAP
    from magnum_capi.kube import client
    from magnum_capi.spec.names import Location
    from tests.support.objects import labelled
    from tests.support.waiting import eventually

    assert not {"kubernetes", "pykube"} & sys.modules.keys()
    conf.CONF.set_override("kubeconfig", kubeconfig, conf.GROUP)
    names = Location.usual(uuid)

    passes = []

    def note(cluster):
        passes.append((os.getpid(), cluster))
        return True

    def write_and_see(who, name):
        process = runtime.current()
        process.serve(note)
        eventually(lambda: process.cached(names.namespace))
        passes.clear()
        process.management().create(labelled(CONFIG_MAP, names, name))
        eventually(
            lambda: (seen := process.cached(names.namespace)) and seen.find(CONFIG_MAP, name)
        )
        eventually(lambda: (os.getpid(), uuid) in passes)
        print(who, flush=True)

    write_and_see("parent", "before")
    if not (child := os.fork()):
        if threads == "green":
            # As oslo.service does. With the parent's epoll, the child would take its events.
            eventlet.hubs.use_hub()
        write_and_see("child", "during")
        os._exit(0)
    os.waitpid(child, 0)
    write_and_see("parent", "after")
    try:
        client.Client(slow_kubeconfig, 0.5).get(CONFIG_MAP, "n", "a")
    except Unavailable:
        print("cut-off")


if __name__ == "__main__":
    main(*sys.argv[1:])
