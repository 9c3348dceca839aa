// A RoCEv2 NIC for a test bench: liburoce between two AXI-Streams of Ethernet frames, under the
// simulator's clock. A bench calls open(), and then the other functions. None of them waits, and a
// wrong argument ends the simulation with its cause. docs/embedding.md is the reference.
module uroce_nic
  import uroce_pkg::*;
#(
    parameter int DATA_BYTES = 8
) (
    input logic clk,
    input logic rst,  // Drops the frames that are partly across. The NIC keeps its state.

    // From the NIC. A frame's first byte is in the lowest bits.
    output logic [8*DATA_BYTES-1:0] m_axis_tdata,
    output logic [  DATA_BYTES-1:0] m_axis_tkeep,
    output logic                    m_axis_tlast,
    output logic                    m_axis_tvalid,
    input  logic                    m_axis_tready,

    // To the NIC.
    input  logic [8*DATA_BYTES-1:0] s_axis_tdata,
    input  logic [  DATA_BYTES-1:0] s_axis_tkeep,
    input  logic                    s_axis_tlast,
    input  logic                    s_axis_tvalid,
    output logic                    s_axis_tready
);
  timeunit 1ns; timeprecision 1ps;

  chandle handle = null;
  bytes_t leaving, arriving;

  // The queues are this module's own, and only a blocking assignment can change one.
  // verilator lint_off BLKSEQ

  function automatic void check(int result);
    if (result < 0) $fatal(1, "uroce: %s", uroce_error());
  endfunction

  // Brings the NIC to the simulator's time.
  function automatic void catch_up();
    if (handle == null) $fatal(1, "uroce: call open() first");
    check(uroce_advance(handle, $time));
  endfunction

  function automatic void put_bytes(bytes_t data);
    check(uroce_dpi_resize(handle, data.size()));
    for (int i = 0; i < data.size(); i++) uroce_dpi_set(handle, i, data[i]);
  endfunction

  function automatic void get_bytes(output bytes_t data);
    u32_t length = uroce_dpi_length(handle);
    data.delete();
    for (u32_t i = 0; i < length; i++) data.push_back(uroce_dpi_get(handle, i));
  endfunction

  initial m_axis_tvalid = 0;
  assign s_axis_tready = !rst;

  always @(posedge clk) begin
    if (rst || handle == null) begin
      leaving.delete();
      arriving.delete();
      m_axis_tvalid <= 0;
    end else begin
      catch_up();
      if (s_axis_tvalid) begin
        for (int i = 0; i < DATA_BYTES; i++)
          if (s_axis_tkeep[i]) arriving.push_back(s_axis_tdata[8*i+:8]);
        if (s_axis_tlast) begin
          put_bytes(arriving);
          check(uroce_dpi_give_frame(handle));
          arriving.delete();
        end
      end
      if (!m_axis_tvalid || m_axis_tready) begin
        logic [8*DATA_BYTES-1:0] data;
        logic [DATA_BYTES-1:0] keep;
        if (leaving.size() == 0) begin
          check(uroce_dpi_take_frame(handle));
          get_bytes(leaving);
        end
        data = 0;
        keep = 0;
        for (int i = 0; i < DATA_BYTES; i++) begin
          if (leaving.size() != 0) begin
            data[8*i+:8] = leaving.pop_front();
            keep[i] = 1;
          end
        end
        m_axis_tdata  <= data;
        m_axis_tkeep  <= keep;
        m_axis_tlast  <= leaving.size() == 0;
        m_axis_tvalid <= keep[0];
      end
    end
  end

  final uroce_close(handle);

  // A second call starts afresh.
  function automatic void open(string settings);
    uroce_close(handle);
    handle = uroce_open(settings);
    if (handle == null) check(-1);
  endfunction

  function automatic u32_t add_mr(string settings);
    longint rkey;
    catch_up();
    rkey = uroce_add_mr(handle, settings);
    if (rkey < 0) check(-1);
    return u32_t'(rkey);
  endfunction

  function automatic u32_t add_qp(string settings);
    int qpn;
    catch_up();
    qpn = uroce_add_qp(handle, settings);
    check(qpn);
    return qpn;
  endfunction

  function automatic void reset_qp(u32_t qpn);
    catch_up();
    check(uroce_reset_qp(handle, qpn));
  endfunction

  function automatic void remove_qp(u32_t qpn);
    catch_up();
    check(uroce_remove_qp(handle, qpn));
  endfunction

  function automatic void add_neighbour(string settings);
    catch_up();
    check(uroce_add_neighbour(handle, settings));
  endfunction

  function automatic void add_fault(string settings);
    catch_up();
    check(uroce_add_fault(handle, settings));
  endfunction

  function automatic void clear_faults();
    catch_up();
    check(uroce_clear_faults(handle));
  endfunction

  // A negative imm is none.
  function automatic void post_write(u32_t qpn, u64_t addr, u32_t rkey, bytes_t data,
                                     longint imm = -1);
    catch_up();
    put_bytes(data);
    check(uroce_dpi_post(handle, qpn, UROCE_WRITE, addr, rkey, imm, 0, 0));
  endfunction

  function automatic void post_send(u32_t qpn, bytes_t data, longint imm = -1);
    catch_up();
    put_bytes(data);
    check(uroce_dpi_post(handle, qpn, UROCE_SEND, 0, 0, imm, 0, 0));
  endfunction

  function automatic void post_read(u32_t qpn, u64_t addr, u32_t rkey, u32_t length);
    catch_up();
    check(uroce_dpi_resize(handle, length));
    check(uroce_dpi_post(handle, qpn, UROCE_READ, addr, rkey, -1, 0, 0));
  endfunction

  function automatic void post_fetch_add(u32_t qpn, u64_t addr, u32_t rkey, u64_t value);
    catch_up();
    check(uroce_dpi_post(handle, qpn, UROCE_FETCH_ADD, addr, rkey, -1, value, 0));
  endfunction

  function automatic void post_compare_swap(u32_t qpn, u64_t addr, u32_t rkey, u64_t compare,
                                            u64_t value);
    catch_up();
    check(uroce_dpi_post(handle, qpn, UROCE_COMPARE_SWAP, addr, rkey, -1, value, compare));
  endfunction

  // These two return the status of the next completion, or "" if there is none.
  function automatic string poll(u32_t qpn, output bytes_t data, output u64_t value);
    string status;
    catch_up();
    check(uroce_dpi_poll(handle, qpn, status, value));
    get_bytes(data);
    return status;
  endfunction

  function automatic string recv(u32_t qpn, output bytes_t data, output longint imm);
    string status;
    catch_up();
    check(uroce_dpi_recv(handle, qpn, status, imm));
    get_bytes(data);
    return status;
  endfunction

  function automatic void read_memory(u32_t rkey, u64_t offset, u32_t length, output bytes_t data);
    catch_up();
    check(uroce_dpi_resize(handle, length));
    check(uroce_dpi_read_memory(handle, rkey, offset));
    get_bytes(data);
  endfunction

  function automatic void write_memory(u32_t rkey, u64_t offset, bytes_t data);
    catch_up();
    put_bytes(data);
    check(uroce_dpi_write_memory(handle, rkey, offset));
  endfunction

  // Returns the id of the oldest unread reason, or "" if there is none.
  function automatic string next_reason(output string text);
    u64_t at;
    string id, headline, message, fix;
    catch_up();
    check(uroce_dpi_next_reason(handle, at, id, headline, message, fix));
    text = $sformatf("%0d ns  %s\n    %s: %s", at, headline, id, message);
    if (fix != "") text = $sformatf("%s\n    Fix: %s", text, fix);
    return id;
  endfunction

  function automatic longint count(string name);
    longint total;
    catch_up();
    total = uroce_count(handle, name);
    if (total < 0) check(-1);
    return total;
  endfunction

  function automatic void conform_start(string settings);
    catch_up();
    check(uroce_conform_start(handle, settings));
  endfunction

  // With CONFORM_WANTS_RESET, psn is what the responder is to expect.
  function automatic conform_state_t conform_state(output u32_t psn);
    int state;
    psn = 0;
    catch_up();
    state = uroce_conform_state(handle, psn);
    check(state);
    return conform_state_t'(state);
  endfunction

  function automatic void conform_resume();
    catch_up();
    check(uroce_conform_resume(handle));
  endfunction

  function automatic string conform_report(string format = "text");
    string report;
    catch_up();
    report = uroce_dpi_conform_report(handle, format);
    if (report == "") check(-1);
    return report;
  endfunction

  // verilator lint_on BLKSEQ
endmodule
