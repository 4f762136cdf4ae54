"""What tenants ask for. Each request holds a token, asks the cloud, and commits."""
