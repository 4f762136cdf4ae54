"""All traffic to OpenStack."""
