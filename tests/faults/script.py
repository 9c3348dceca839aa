"""Sets faults, and reads what became of them."""


def add(daemon, words):
    """Returns the fault as `fault list` shows it."""
    return daemon.json("fault", "add", *words.split())[0]


def listed(daemon):
    return daemon.json("fault", "list")


def applied(daemon):
    return [fault["applied"] for fault in listed(daemon)]
