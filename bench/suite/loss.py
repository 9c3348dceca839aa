"""Rows for perftest under random loss, with each kind of recovery."""
from .lab import Figures, Lab
from .perftest import BULK, Test, between
from .rows import Row, source

TARGETS = {"0.1%": 0.85, "1%": 0.6, "5%": 0.25}
# Messages a second. Going back N is so slow that its runs need fewer.
USUAL_RATE = 40_000
RATES_GOING_BACK = {"0.1%": 30_000, "1%": 4000, "5%": 300}


def under_loss(lab: Lab, test: Test, recovery: str, loss: str | None) -> Figures:
    """With no loss there is a fault all the same, as any fault takes frames off the fast path."""
    flags = ["--loss", loss] if loss else ["--fault", "drop opcode=atomic"]
    rate = RATES_GOING_BACK[loss] if loss and recovery == "go-back-n" else USUAL_RATE
    with lab.daemon(config=f'port.recovery = "{recovery}"') as daemon:
        return between(lab, test, daemon, daemon, *flags, usual_rate=rate)


def loss_rows() -> list[Row]:
    def row(test: Test, loss: str, recovery: str, target: float | None) -> Row:
        return Row(f"{test}, {loss} loss, {recovery}", "Gb/s",
                   source("uroce", "Gb/s", under_loss, test, recovery, loss),
                   source("no loss", "Gb/s", under_loss, test, recovery, None), at_least=target)

    return [each for test in BULK for loss, target in TARGETS.items()
            for each in (row(test, loss, "selective", target), row(test, loss, "go-back-n", None))]
