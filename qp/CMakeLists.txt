uroce_library(qp uroce_mr)
