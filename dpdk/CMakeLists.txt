pkg_check_modules(dpdk REQUIRED IMPORTED_TARGET GLOBAL libdpdk)
pkg_check_modules(pcap REQUIRED IMPORTED_TARGET GLOBAL libpcap)
uroce_library(dpdk uroce_nic)
# Only the portable archive's program has it; see packaging/portable.
set_source_files_properties(linked_in.cpp PROPERTIES HEADER_FILE_ONLY ON)
target_link_libraries(uroce_dpdk PRIVATE PkgConfig::dpdk rte_bus_vdev PkgConfig::pcap)
target_compile_definitions(uroce_dpdk PRIVATE ALLOW_EXPERIMENTAL_API)
# DPDK's drivers are loaded at run time, and must find what af_packet_port.cpp and memif_gate.cpp
# define.
target_link_options(uroce_dpdk INTERFACE -Wl,--export-dynamic-symbol=setsockopt
                    -Wl,--export-dynamic-symbol=rte_intr_callback_unregister)
