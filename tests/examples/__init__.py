"""The examples, the README and the manual, used as their readers would."""
