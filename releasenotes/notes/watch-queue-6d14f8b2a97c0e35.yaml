---
features:
  - |
    The driver acts on a change within seconds, and no longer at Magnum's next poll. That covers the
    autoscaler's counts, damaged bounds, deleted releases and refused servers. The option
    ``watch_workers`` sets the number of threads for this in each conductor, and 0 turns it off.
  - |
    Filling the cache takes less than half the CPU. Reading the autoscaler's status and the first
    poll after a change are cheaper too.
