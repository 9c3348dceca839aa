"""Tests of the port on a kernel UDP socket."""
