"""uroce against Linux's rxe, which runs in QEMU."""
