"""rdma_cm and the static listener, through the built program."""
