"""uroce on systems other than the one that built it."""
