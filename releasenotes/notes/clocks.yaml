---
fixes:
  - |
    A conductor whose clock is wrong no longer fails creates, undoes scheduled bounds or calls
    autoscalers stopped, and a clock that jumps leaves no hold, mark or wait behind that never ends.
    The driver goes by the management cluster's time, for schedules too. ``magnum-capi check`` warns
    if the two clocks differ.
