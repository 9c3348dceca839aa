"""Starts tests/verbs' cm-check."""
from harness import built, programs

PORT = 7471


def serve(daemon, *options, address="0.0.0.0"):
    server = programs.start(daemon, built("cm-check"), "serve", address, PORT, *options)
    server.wait_for("listening on port")
    return server


def connect(daemon, *options, address="10.0.0.1"):
    return programs.start(daemon, built("cm-check"), "connect", address, PORT, *options)
