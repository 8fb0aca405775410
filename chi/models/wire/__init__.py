"""The providers' request and reply formats."""
