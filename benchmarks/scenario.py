"""What is measured, in the order in which the fleet grows."""

import contextlib
import re
import statistics
import time

from benchmarks import peers
from benchmarks.conductor import EMPTY, OURS, BenchmarkError
from benchmarks.fleet import Fleet
from benchmarks.measure import PASSES_END_WITHIN, Case, interleaved, mean
from benchmarks.reaction import Reaction
from benchmarks.rig import say
from magnum_capi.spec.names import Location

MODES = {
    "read off": {"magnum_capi.read_autoscaler_status": False},
    "between reads": {"magnum_capi.autoscaler_status_interval": 86400},
    "reading": {"magnum_capi.autoscaler_status_interval": 0},
}
# For the conductor that makes the fleet, so that a request's cost is the request's alone.
POLLS_ONLY = {"magnum_capi.watch_workers": 0}
CHANGED = 20
BURST = 200
EXTRA_GROUPS = ("pool-1", "pool-2")
HANGING = 50
HANG_SECONDS = 15


class Scenario:
    def __init__(self, rig, options):
        self.results = {}
        self._rig, self._options = rig, options
        self._main = rig.conductor("main", OURS, config=POLLS_ONLY)
        self._fleet = Fleet(rig.sandbox, self._main, rig.directory / "controllers")
        self._peers = {}
        self._seeds = {}
        self._further = []

    def operations(self):
        """The first of each is not counted: it pays for imports and connections."""
        conductors = {"ours": self._main}
        if self._options.peers:
            self._rig.start_peers_kube()
            self._peers = {peer: self._start_peer(peer) for peer in (peers.HELM, peers.TOPOLOGY)}
            conductors |= {peer.name: conductor for peer, conductor in self._peers.items()}
        if self._options.peers and not self._options.helm_chart:
            conductors[peers.HELM.name] = self._rig.conductor("helm-rows", EMPTY)
        creates, additions = ({name: [] for name in conductors} for _ in range(2))
        for _ in range(1 + self._options.creates):
            for name, conductor in conductors.items():
                fields = {} if name == "ours" else {"distro": "ubuntu", "labels": peers.LABELS}
                cluster, cost = conductor.create_cluster(**fields)
                creates[name].append(cost)
                self._seeds.setdefault(name, []).append(cluster)
        for sample in range(2):
            for group in EXTRA_GROUPS[: 2 - sample]:
                for name, conductor in conductors.items():
                    cluster = self._seeds[name][sample]
                    self._complete(conductor, cluster)
                    additions[name].append(conductor.create_group(cluster, group))
        if self._options.peers and not self._options.helm_chart:
            del creates[peers.HELM.name], additions[peers.HELM.name]
            self._peers[peers.HELM] = self._start_peer(peers.HELM, conductors[peers.HELM.name])
        self.results["create"] = {name: mean(costs[1:]) for name, costs in creates.items()}
        self.results["add_group"] = {name: mean(costs[1:]) for name, costs in additions.items()}

    def health(self):
        seed = self._seeds["ours"][0]
        self._fleet.settle(seed)
        self._steady = self._fleet.copy(seed, self._options.fleet)
        ours = {name: self._copy(name, config=config) for name, config in MODES.items()}
        ours = {"empty": self._copy("empty", EMPTY), **ours}
        some = self._sample(self._steady)
        cases = {name: Case(conductor, some) for name, conductor in ours.items()}
        theirs = self._peer_cases("health")
        self._measure("health", cases | theirs)
        if self.results["health"]["reading"]["workload"] < 0.9:
            raise BenchmarkError("The driver did not read the workload APIs.")
        some = some[:CHANGED]
        ours["read off"].stop()
        ours["reading"].stop()
        cases = {
            "empty": Case(ours["empty"], some),
            "ours": Case(ours["between reads"], some, prepare=self._fleet.nudge),
            **{name: Case(c.conductor, c.clusters[:CHANGED]) for name, c in theirs.items()},
        }
        self._measure("changed", cases, warm=False)
        for conductor in ours.values():
            conductor.stop()

    def several_conductors(self):
        """The write requests for each change, with one process and with four on one database."""
        some, writes = self._steady[:CHANGED], {}
        with contextlib.ExitStack() as running:
            first = running.enter_context(self._copy("conductor-1", config=MODES["read off"]))
            shared = {"database.connection": f"sqlite:///{first.database}?timeout=60"}
            conductors = [first]
            for count in (1, 4):
                while len(conductors) < count:
                    name, config = f"conductor-{len(conductors) + 1}", MODES["read off"] | shared
                    conductors.append(running.enter_context(self._copy(name, config=config)))
                for each in conductors:
                    Case(each, some).warm_up(1)
                with contextlib.ExitStack() as meters:
                    costs = [meters.enter_context(each.metered()) for each in conductors]
                    changes = len(Reaction(first).one_by_one(some))
                    time.sleep(PASSES_END_WITHIN)
                writes[f"{count}"] = sum(cost["writes"] for cost in costs) / changes
        self.results["writes_for_a_change"] = writes

    def status(self):
        seed = self._seeds["ours"][1]
        self._fleet.settle(seed)
        self._fleet.start_waiting(seed, EXTRA_GROUPS[-1])
        self._waiting = self._fleet.copy(seed, self._options.fleet)
        with self._copy("status") as ours, self._copy("status-empty", EMPTY) as empty:
            cases = {"empty": empty, "ours": ours}
            cases = {
                name: Case(each, self._sample(self._waiting), "status")
                for name, each in cases.items()
            }
            self._measure("status", cases | self._peer_cases("status", EXTRA_GROUPS[-1]))
        for conductor in self._peers.values():
            conductor.stop()
        if self._peers:
            self._rig.peers_kube.stop()

    def many_groups(self):
        many = self._seeds["ours"][2]
        self._fleet.settle(many)
        costs = [self._main.create_group(many, f"pool-{n}") for n in range(1, self._options.groups)]
        self.results["add_group"]["ours, the last of many"] = mean(costs[-1:])
        self._fleet.settle(many)
        clusters = {"few": self._steady[:10], "many": self._fleet.copy(many, 10)}
        cases = {
            f"{size}, {mode}": Case(self._copy(f"{size}-{mode}", config=MODES[mode]), uuids)
            for size, uuids in clusters.items()
            for mode in ("between reads", "reading")
        }
        # As many jobs as in the other cases. Of 30, one full garbage collection is a quarter.
        self._measure("groups", cases, repeats=max(1, len(self._sample(self._steady)) // 10))
        for case in cases.values():
            case.conductor.stop()

    def large_fleet(self):
        steady, namespaces = self._grow(self._options.large_fleet)
        earlier, source = [], self._rig.first_release()

        def first_release(number):
            with self._rig.conductor(f"first-release-{number}", EMPTY, source=source) as old:
                earlier.append(self._fill(old, namespaces)[1])

        with self._filled("large", namespaces, before_each=first_release) as (ours, cold, fills):
            in_use = self._poll_fleet("large_fleet", ours, steady, cold) | self._idle(ours)
            self._react(ours, steady)
        seconds = [fill["seconds"] for fill in fills]
        self.results["first_release_fill"] = _medians(earlier)
        self.results["fill"] = {
            **_medians(fills),
            **in_use,
            "seconds_low": min(seconds),
            "seconds_high": max(seconds),
        }

    def tenth_of_huge_fleet(self):
        self._at_size("tenth", self._options.huge_fleet // 10)

    def huge_fleet(self):
        self._at_size("huge", self._options.huge_fleet)

    def _at_size(self, name, size):
        steady, namespaces = self._grow(size)
        with self._filled(name, namespaces) as (ours, cold, fills):
            in_use = self._poll_fleet(name, ours, steady, cold)
        self.results[f"{name}_fill"] = _medians(fills) | in_use

    @contextlib.contextmanager
    def _filled(self, name, namespaces, before_each=lambda number: None):
        """Yields the last round's conductor, its memory before the fill, and each fill's cost."""
        # Several fills, since the first after the fleet has grown finds the API server busy.
        fills = []
        for number in range(self._options.rounds):
            before_each(number)
            with self._copy(f"{name}-{number}", config=MODES["read off"]) as ours:
                cold, fill = self._fill(ours, namespaces)
                fills.append(fill)
                if len(fills) == self._options.rounds:
                    yield ours, cold, fills

    def _grow(self, size):
        """Returns the settled clusters, and the namespaces of all."""
        missing = size - len(self._steady) - len(self._waiting) - len(self._further)
        self._further += self._fleet.copy(self._seeds["ours"][0], max(1, missing))
        steady = self._steady + self._further
        return steady, [Location.usual(each).namespace for each in (*steady, *self._waiting)]

    def _react(self, ours, clusters):
        say("  measuring reactions")
        reaction = Reaction(ours)
        seconds = reaction.one_by_one(self._sample(clusters))
        self.results["reaction"] = {
            "changes": len(seconds),
            "median": statistics.median(seconds),
            "p99": statistics.quantiles(seconds, n=100, method="inclusive")[-1],
            "groups_at_once": len(clusters[:BURST]),
            "at_once": max(reaction.at_once(clusters[:BURST])),
        }

    def _fill(self, ours, namespaces):
        """Returns the process's memory before the fill, and the fill's cost."""
        ours.call("prepare_for_fill", namespaces[0], len(namespaces))
        cold = ours.call("held")["rss_mb"]
        with ours.metered() as cost:
            seconds, objects = ours.call("fill", namespaces)
        if not all(objects):
            raise ours.failure(f"the cache had no answer for {objects.count(0)} clusters")
        return cold, cost | {
            "clusters": len(namespaces),
            "objects": sum(objects),
            "seconds": seconds,
            "rss_mb": ours.call("held")["rss_mb"] - cold,
        }

    def _poll_fleet(self, name, ours, clusters, cold):
        Case(ours, clusters, "monitor").warm_up(1)
        polled, some = ours.call("held")["rss_mb"], self._sample(clusters)
        with self._copy(f"{name}-empty", EMPTY) as empty:
            self._measure(name, {"empty": Case(empty, some), "read off": Case(ours, some)})
        return {"rss_mb_after_polls": polled - cold}

    def _idle(self, ours):
        with ours.metered() as idle:
            time.sleep(self._options.idle)
        return {
            "idle_cpu_ms_a_minute": idle["cpu_ms"] * 60 / self._options.idle,
            "idle_requests": idle["requests"] + idle["cloud"],
        }

    def endurance(self):
        """The monitor alone. It reads at every poll, and one cluster changes in each round."""
        with self._copy("endurance", config=MODES["reading"]) as conductor:
            case = Case(conductor, self._steady, "monitor")
            case.warm_up(5)
            before = conductor.call("held")
            rounds = -(-self._options.polls // len(self._steady))
            for number in range(rounds):
                self._fleet.nudge(self._steady[number % len(self._steady)])
                case.run(self._steady)
            after = conductor.call("held")
        polls = rounds * len(self._steady)
        self.results["endurance"] = {"polls": polls, "before": before, "after": after}

    def hanging(self):
        """All health polls start at once. How long do those with a working API take?"""
        count = min(HANGING, len(self._steady) // 2)
        rounds = [self._hang(number, count) for number in range(self._options.rounds)]
        self.results["hanging"] = {"count": count, **_medians(rounds)}

    def _hang(self, number, count):
        """With a new conductor, since the last one now backs off from the APIs that hung."""
        config = MODES["reading"] | {"magnum_capi.autoscaler_status_timeout": HANG_SECONDS}
        seconds = {}
        with self._copy(f"hanging-{number}", config=config) as conductor:
            Case(conductor, self._steady, "monitor").warm_up(1)
            conductor.call("run_together", self._steady)
            for name, hanging in (("none_hang", []), ("some_hang", self._steady[:count])):
                self._fleet.workloads.hanging = set(hanging)
                ends = conductor.call("run_together", self._steady)
                if {health for health, _ in ends} != {"HEALTHY"}:
                    raise conductor.failure(f"with {len(hanging)} APIs hanging: {ends}")
                seconds[name] = statistics.median(end for _, end in ends[count:])
        self._fleet.workloads.hanging = set()
        if min(end for _, end in ends[:count]) < HANG_SECONDS:
            raise BenchmarkError("An API that should hang did not.")
        return seconds

    def _measure(self, name, cases, warm=True, repeats=1):
        say(f"  measuring {name}")
        if warm:
            # In turns, since one's first poll can write an object that the others watch.
            ours = [case for case in cases.values() if case.conductor not in self._peers.values()]
            for case in (*cases.values(), *ours):
                case.warm_up(1)
        profiled = [c.conductor for c in cases.values()] if self._options.profile else []
        for conductor in profiled:
            conductor.call("profile", None)
        self.results[name] = interleaved(cases, repeats * self._options.rounds)
        for conductor in profiled:
            conductor.call("profile", str(self._options.profile / f"{name}-{conductor.name}.prof"))

    def _sample(self, clusters):
        size = self._options.sample or self._options.fleet
        return clusters[:: max(1, len(clusters) // size)][:size]

    def _complete(self, conductor, cluster):
        if conductor is self._main:
            self._fleet.settle(cluster)
        else:
            conductor.call("set_status", cluster, "CREATE_COMPLETE")

    def _copy(self, name, driver=OURS, config=None):
        return self._rig.conductor(
            re.sub(r"\W+", "-", name), driver, rows=self._main, config=config
        )

    def _start_peer(self, peer, rows=None):
        config = {
            "capi_helm.helm_chart_repo": "",
            "capi_helm.helm_chart_name": self._options.helm_chart or "",
            "cinder_client.region_name": "RegionOne",
        }
        name, kube = f"{peer.name}{'-polls' if rows else ''}", self._rig.peers_kube
        return self._rig.conductor(
            name, peer.driver, python=peer.python(), kube=kube, rows=rows, config=config
        )

    def _peer_cases(self, job, scaling=None):
        cases = {}
        for peer, conductor in self._peers.items():
            seed = self._seeds[peer.name][0]
            fleet = peers.copy(peer, conductor, seed, self._options.fleet, scaling)
            cases[peer.name] = Case(conductor, self._sample(fleet), job)
        return cases


def _medians(rounds):
    return {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}
