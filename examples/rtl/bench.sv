// uroce writes to the responder, repairs lost packets, and runs the conformance cases on it.
`timescale 1ns / 1ps
module bench;
  import uroce_pkg::*;

  // The responder's defaults.
  localparam u64_t ADDR = 'h10000;
  localparam u32_t RKEY = 'h1234;

  logic clk = 0, rst = 1;
  logic [23:0] first_psn = 0;
  initial forever #4 clk = !clk;  // With a byte in each cycle, that is 1 Gb/s.

  logic [7:0] request_data, answer_data;
  logic request_last, request_valid, request_ready, answer_last, answer_valid, answer_ready;
  logic unused_keep;

  uroce_nic #(.DATA_BYTES(1)) nic (
      .clk, .rst,
      .m_axis_tdata(request_data), .m_axis_tkeep(unused_keep), .m_axis_tlast(request_last),
      .m_axis_tvalid(request_valid), .m_axis_tready(request_ready),
      .s_axis_tdata(answer_data), .s_axis_tkeep(1'b1), .s_axis_tlast(answer_last),
      .s_axis_tvalid(answer_valid), .s_axis_tready(answer_ready)
  );

  write_responder responder (
      .clk, .rst, .first_psn,
      .s_axis_tdata(request_data), .s_axis_tlast(request_last),
      .s_axis_tvalid(request_valid), .s_axis_tready(request_ready),
      .m_axis_tdata(answer_data), .m_axis_tlast(answer_last),
      .m_axis_tvalid(answer_valid), .m_axis_tready(answer_ready)
  );

  u32_t qpn;

  // The bench acts on the falling edge, so that it races with neither module.
  task automatic reset_responder(u32_t psn);
    first_psn = 24'(psn % 2 ** 24);
    rst = 1;
    @(negedge clk) rst = 0;
  endtask

  task automatic show_reasons();
    string id, text;
    do begin
      id = nic.next_reason(text);
      if (id != "") $display("%s", text);
    end while (id != "");
  endtask

  // Three packets, of which the last is padded.
  task automatic write_and_check(string title, int offset);
    bytes_t data, unused_data;
    u64_t unused_value;
    string status;
    time began = $time;
    longint repeats = nic.count("retransmitted");

    $display("== %s", title);
    data.delete();
    repeat (3001) data.push_back(8'($urandom));
    nic.post_write(qpn, ADDR + 64'(offset), RKEY, data);
    do begin
      @(negedge clk) status = nic.poll(qpn, unused_data, unused_value);
    end while (status == "");
    show_reasons();
    if (status != "success") $fatal(1, "the Write ended with %s", status);
    for (int i = 0; i < data.size(); i++)
      if (responder.memory[offset+i] !== data[i]) $fatal(1, "byte %0d of the Write is wrong", i);
    repeats = nic.count("retransmitted") - repeats;
    $display("%0d bytes are in its memory after %0d ns. Packets sent again: %0d\n", data.size(),
             $time - began, repeats);
  endtask

  task automatic run_conformance();
    conform_state_t state;
    u32_t psn;

    $display("== The conformance cases");
    nic.conform_start({"peer=10.0.0.2 qpn=0x11 peer_qpn=0x22 addr=0x10000 rkey=0x1234 length=16KiB",
                       " supports=write reset=any_psn quiet=30us"});
    do begin
      @(negedge clk) state = nic.conform_state(psn);
      if (state == CONFORM_WANTS_RESET) begin
        reset_responder(psn);
        nic.conform_resume();
      end
    end while (state != CONFORM_PASSED && state != CONFORM_FAILED);
    $write("%s", nic.conform_report());
    if (state == CONFORM_FAILED) $fatal(1, "the responder does not conform");
  endtask

  initial begin
    nic.open("ip=10.0.0.1/24 rate=1Gb/s seed=1");
    nic.add_neighbour("ip=10.0.0.2 mac=02:00:00:00:00:02");  // The responder has no ARP.
    // Its ACK timeout is 4.096 us * 2^5, or 131 us.
    qpn = nic.add_qp("qpn=0x11 peer_ip=10.0.0.2 peer_qpn=0x22 send_psn=100 timeout=5");
    reset_responder(100);

    write_and_check("A Write", 0);
    nic.add_fault("action=drop direction=tx opcode=WRITE_MIDDLE count=1");
    write_and_check("Its middle packet is lost, and the responder's NAK repairs that", 4097);
    nic.add_fault("action=drop direction=tx opcode=WRITE_LAST count=1");
    write_and_check("Its last packet is lost, and the ACK timeout repairs that", 8194);
    run_conformance();
    $finish;
  end
endmodule
