"""libfabric, UCX, Open MPI and another build of rdma-core, on their default settings."""
