"""`uroce doctor`."""
