"""Settings, hosts and model references."""
