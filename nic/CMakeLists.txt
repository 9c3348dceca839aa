uroce_library(nic uroce_transport)
