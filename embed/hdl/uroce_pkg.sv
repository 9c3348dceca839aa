// liburoce's functions, as DPI imports. Benches call them through the module uroce_nic.
package uroce_pkg;
  timeunit 1ns; timeprecision 1ps;

  typedef byte unsigned bytes_t[$];
  typedef int unsigned u32_t;
  typedef longint unsigned u64_t;

  // These two have the values of uroce.h.
  typedef enum int {UROCE_WRITE, UROCE_READ, UROCE_SEND, UROCE_FETCH_ADD, UROCE_COMPARE_SWAP}
      operation_t;
  typedef enum int {CONFORM_RUNNING, CONFORM_WANTS_RESET, CONFORM_PASSED, CONFORM_FAILED}
      conform_state_t;

  import "DPI-C" function string uroce_error();
  import "DPI-C" function chandle uroce_open(string settings);
  import "DPI-C" function void uroce_close(chandle nic);
  import "DPI-C" function longint uroce_add_mr(chandle nic, string settings);
  import "DPI-C" function int uroce_add_qp(chandle nic, string settings);
  import "DPI-C" function int uroce_reset_qp(chandle nic, u32_t qpn);
  import "DPI-C" function int uroce_remove_qp(chandle nic, u32_t qpn);
  import "DPI-C" function int uroce_add_neighbour(chandle nic, string settings);
  import "DPI-C" function int uroce_add_fault(chandle nic, string settings);
  import "DPI-C" function int uroce_clear_faults(chandle nic);
  import "DPI-C" function int uroce_advance(chandle nic, u64_t now);
  import "DPI-C" function longint uroce_count(chandle nic, string name);
  import "DPI-C" function int uroce_conform_start(chandle nic, string settings);
  import "DPI-C" function int uroce_conform_state(chandle nic, inout u32_t psn);
  import "DPI-C" function int uroce_conform_resume(chandle nic);

  // The NIC has one buffer of bytes, which the imports after these four take or fill.
  import "DPI-C" function int uroce_dpi_resize(chandle nic, u32_t length);
  import "DPI-C" function u32_t uroce_dpi_length(chandle nic);
  import "DPI-C" function void uroce_dpi_set(chandle nic, u32_t index, byte unsigned value);
  import "DPI-C" function byte unsigned uroce_dpi_get(chandle nic, u32_t index);

  import "DPI-C" function int uroce_dpi_give_frame(chandle nic);
  import "DPI-C" function int uroce_dpi_take_frame(chandle nic);
  import "DPI-C" function int uroce_dpi_post(
      chandle nic, u32_t qpn, int operation, u64_t addr, u32_t rkey, longint imm, u64_t value,
      u64_t compare);
  import "DPI-C" function int uroce_dpi_poll(
      chandle nic, u32_t qpn, output string status, output u64_t value);
  import "DPI-C" function int uroce_dpi_recv(
      chandle nic, u32_t qpn, output string status, output longint imm);
  import "DPI-C" function int uroce_dpi_read_memory(chandle nic, u32_t rkey, u64_t offset);
  import "DPI-C" function int uroce_dpi_write_memory(chandle nic, u32_t rkey, u64_t offset);
  import "DPI-C" function int uroce_dpi_next_reason(
      chandle nic, output u64_t at, output string id, output string headline,
      output string message, output string fix);
  import "DPI-C" function string uroce_dpi_conform_report(chandle nic, string format);
endpackage
