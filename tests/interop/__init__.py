"""uroce against Linux's rxe, and on emulated PCI NICs, both in QEMU."""
