"""Scripted faults, loss, floods and limits, on live daemons."""
