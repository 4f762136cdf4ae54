"""What the autoscaler's choice of flavors saves, and how soon it reacts."""
