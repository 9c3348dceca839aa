"""Tests of the daemon from outside: frames in, frames and command output out."""
