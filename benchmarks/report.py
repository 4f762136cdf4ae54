"""Sets the results against the targets."""

from benchmarks import peers
from magnum_capi.objects import decode

COSTS = ("create", "add_group", "health", "changed", "status")
COLUMNS = (
    "cpu_ms",
    "cpu_ms_low",
    "cpu_ms_high",
    "requests",
    "writes",
    "saves",
    "workload",
    "cloud",
)
HEALTH_INTERVAL = 60
SHARES = (("read off", 1.3, 0.65), ("read on", 1.8, 0.85))


def targets(results):
    """Yields what was measured, its value and its limit. A value is None if a peer is missing."""
    health, status, create = results["health"], results["status"], results["create"]
    health = health | {"read on": _idle_mix(health["between reads"], health["reading"])}
    for name, to_empty, to_peer in SHARES:
        ours = health[name]
        yield f"Health, {name}: management requests", ours["requests"], 0
        yield f"Health, {name}: saves of our own", ours["saves"] - health["empty"]["saves"], 0
        yield f"Health, {name}: workload requests", ours["workload"], 1
        yield f"Health, {name}: CPU / empty monitor's", _ratio(health, name, "empty"), to_empty
        yield f"Health, {name}: CPU / faster peer's", _to_peer(health, name), to_peer
    changed = _to_peer(results["changed"], "ours")
    yield "A change with no write, pass and poll: CPU / faster peer's", changed, 0.9
    writes = results["writes_for_a_change"]
    yield "Four conductors: write requests / one's", writes["4"] / writes["1"], 1.5
    yield "Status: writes and saves", status["ours"]["writes"] + status["ours"]["saves"], 0
    yield "Status: CPU / faster peer's", _to_peer(status, "ours"), 0.5
    yield "Create: requests", create["ours"]["requests"], 25
    yield "Create: CPU / faster peer's", _to_peer(create, "ours"), 1 / 3
    for name, cost in results["add_group"].items():
        if name.startswith("ours"):
            yield f"Add a group ({name}): requests", cost["requests"], 6
    if groups := results.get("groups"):
        mixes = {
            size: _idle_mix(groups[f"{size}, between reads"], groups[f"{size}, reading"])
            for size in ("few", "many")
        }
        yield "Many groups, read on: CPU / that of 3", _ratio(mixes, "many", "few"), 2
    if fill := results.get("fill"):
        large = _ratio(results["large_fleet"], "read off", "empty")
        yield "Large fleet: growth of CPU / empty", large / _ratio(health, "read off", "empty"), 1.1
        yield "Large fleet: the cache's RSS after polls, MB", fill["rss_mb_after_polls"], 60
        yield "Large fleet: seconds until warm", fill["seconds"], 30
        yield "Large fleet: fills", fill["lists"] / len(decode.KINDS), 1
        yield (
            "Large fleet: the fill's CPU / first release's",
            _ratio(results, "fill", "first_release_fill"),
            0.4,
        )
        yield "Large fleet, idle: requests other than watches", fill["idle_requests"], 0
        reaction = results["reaction"]
        yield "Large fleet: seconds to act, 99th percentile", reaction["p99"], HEALTH_INTERVAL / 30
        at_once = f"{reaction['groups_at_once']} groups scale at once: seconds to the last count"
        yield at_once, reaction["at_once"], HEALTH_INTERVAL / 4
    if "huge" in results:
        cpu, memory = (
            [_ratio(results[size], "read off", "empty") for size in ("tenth", "huge")],
            [_per_cluster(results[f"{size}_fill"]) for size in ("tenth", "huge")],
        )
        yield "Huge fleet: CPU per poll / a tenth's", cpu[1] / cpu[0], 1.1
        yield "Huge fleet: memory per cluster / a tenth's", memory[1] / memory[0], 1.1
    if endurance := results.get("endurance"):
        # Connections and threads come and go with the watches. A leak would add thousands.
        for key, limit in (
            ("descriptors", 4),
            ("threads", 4),
            ("temporary_files", 0),
            ("rss_mb", 5),
        ):
            growth = endurance["after"][key] - endurance["before"][key]
            yield f"{endurance['polls']} polls: growth of {key}", growth, limit
    if hanging := results.get("hanging"):
        ratio = hanging["some_hang"] / hanging["none_hang"]
        yield f"{hanging['count']} APIs hang: the others' time / usual", ratio, 1.25


def text(results):
    rows = [["Job", "Case", *COLUMNS]]
    for job in (*COSTS, "groups", "tenth", "large_fleet", "huge"):
        for name, cost in results.get(job, {}).items():
            rows.append([job, name, *(_number(cost[column]) for column in COLUMNS)])
    verdicts = [["Target", "Measured", "At most", ""]]
    for what, value, limit in targets(results):
        verdict = "not measured" if value is None else "met" if value <= limit else "MISSED"
        verdicts.append([what, _number(value), _number(limit), verdict])
    machine = "\n".join(f"{key}: {value}" for key, value in results["machine"].items())
    return "\n\n".join([machine, _table(rows), _table(verdicts)])


def _idle_mix(between, reading):
    """With the default intervals, at most every third poll of an idle cluster reads."""
    return {key: (2 * between[key] + reading[key]) / 3 for key in COLUMNS}


def _per_cluster(fill):
    return fill["rss_mb_after_polls"] / fill["clusters"]


def _ratio(costs, name, other):
    return costs[name]["cpu_ms"] / costs[other]["cpu_ms"]


def _to_peer(costs, name):
    both = (peers.HELM.name, peers.TOPOLOGY.name)
    return max(_ratio(costs, name, peer) for peer in both) if costs.keys() >= {*both} else None


def _number(value):
    return "" if value is None else f"{round(value, 2 if abs(value) < 10 else 1):g}"


def _table(rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
