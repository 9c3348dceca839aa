"""Several devices in one daemon."""
