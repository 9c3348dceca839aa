"""The examples and the README, run as their readers would."""
