"""`uroce explain`, on captures."""
