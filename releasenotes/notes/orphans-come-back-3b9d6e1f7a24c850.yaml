---
features:
  - |
    ``magnum-capi adopt UUID`` gives Magnum back a cluster that is newer than a restored database,
    with its node groups and its CAs. No node is replaced.
