"""The flavors and the pods of the benchmark. They were fixed before any run."""

from typing import NamedTuple

SECONDS = 90
MAX_NODES = 40  # of each group
FLAVORS = ("m1.medium", "m1.large", "m1.2xlarge", "r1.large")  # 2/4, 4/8, 16/32 and 4/32 cores/GiB


class Pods(NamedTuple):
    name: str
    millicpus: int
    memory_mib: int
    replicas: dict[int, int]  # from each second on


TRACES = {
    # Small services on a daily curve.
    "small": (
        Pods("web", 250, 384, {0: 6, 15: 14, 30: 24, 55: 14, 70: 6}),
        Pods("queue", 500, 768, {0: 2, 22: 6, 62: 2}),
    ),
    # Services, batch workers, and one large job for a while.
    "mixed": (
        Pods("web", 250, 384, {0: 6, 20: 10, 65: 6}),
        Pods("api", 1000, 2048, {0: 2, 45: 3}),
        Pods("batch", 3000, 4096, {12: 2, 40: 0}),
        Pods("job", 10000, 20480, {35: 1, 60: 0}),
    ),
    # Caches and a database, with a few small pods beside them.
    "memory": (
        Pods("web", 250, 384, {0: 4}),
        Pods("cache", 500, 6144, {0: 3, 25: 8, 60: 4}),
        Pods("database", 1500, 16384, {10: 1, 45: 2}),
    ),
    # A quiet service meets a rush, and is quiet again.
    "burst": (Pods("web", 900, 1536, {0: 3, 15: 32, 42: 3}),),
}
