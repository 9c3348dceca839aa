"""liburoce, through its Python class, from C and from SystemVerilog."""
