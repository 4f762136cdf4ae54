"""All traffic to Kubernetes."""
