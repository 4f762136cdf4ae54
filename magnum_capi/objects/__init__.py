"""The management cluster's objects as typed values, and the driver's state on them. No I/O."""
