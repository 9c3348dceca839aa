"""Capture, metrics, hw_counters and congestion notifications."""
