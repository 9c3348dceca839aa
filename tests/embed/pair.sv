// Two uroce_nic modules on streams of eight bytes. One stream stalls at random.
`timescale 1ps / 1ps
module pair;
  import uroce_pkg::*;

  logic clk = 0, rst = 0, passes;
  initial forever #2000 clk = !clk;
  always @(posedge clk) passes <= 1'($urandom);

  logic [63:0] data[2];
  logic [7:0] keep[2];
  logic last[2], valid[2], ready[2];

  uroce_nic a (
      .clk, .rst,
      .m_axis_tdata(data[0]), .m_axis_tkeep(keep[0]), .m_axis_tlast(last[0]),
      .m_axis_tvalid(valid[0]), .m_axis_tready(ready[0] && passes),
      .s_axis_tdata(data[1]), .s_axis_tkeep(keep[1]), .s_axis_tlast(last[1]),
      .s_axis_tvalid(valid[1]), .s_axis_tready(ready[1])
  );
  uroce_nic b (
      .clk, .rst,
      .m_axis_tdata(data[1]), .m_axis_tkeep(keep[1]), .m_axis_tlast(last[1]),
      .m_axis_tvalid(valid[1]), .m_axis_tready(ready[1]),
      .s_axis_tdata(data[0]), .s_axis_tkeep(keep[0]), .s_axis_tlast(last[0]),
      .s_axis_tvalid(valid[0] && passes), .s_axis_tready(ready[0])
  );

  u32_t qpn, rkey;
  bytes_t bytes;
  u64_t value;
  longint imm;
  string status, text;

  task automatic show(string title);
    $write("%s %s %0d:", title, status, value);
    for (int i = 0; i < bytes.size(); i++) $write(" %0d", bytes[i]);
    $write("\n");
  endtask

  task automatic complete(string title);
    do @(negedge clk) status = a.poll(qpn, bytes, value); while (status == "");
    show(title);
  endtask

  initial begin
    a.open("ip=10.0.0.1");
    b.open("ip=10.0.0.2");
    rkey = b.add_mr("size=4096 addr=0x100000000 rkey=0xfedcba98");
    qpn  = a.add_qp("peer_ip=10.0.0.2");
    void'(b.add_qp("recv=keep"));

    for (int i = 0; i < 2053; i++) bytes.push_back(8'(i));
    a.post_write(qpn, 64'h100000000, rkey, bytes);
    complete("write");
    b.read_memory(rkey, 2050, 4, bytes);
    show("memory");
    b.write_memory(rkey, 3000, bytes);
    a.post_read(qpn, 64'h100000000 + 3000, rkey, 3);
    complete("read");
    a.post_send(qpn, bytes, 64'hffffffff);
    complete("send");
    status = b.recv(qpn, bytes, imm);
    value  = imm;
    show("recv");
    a.post_fetch_add(qpn, 64'h100000000 + 4000, rkey, 5);
    complete("fetch-add");
    a.post_compare_swap(qpn, 64'h100000000 + 4000, rkey, 5, 9);
    complete("compare-swap");
    a.post_fetch_add(qpn, 64'h100000000 + 4000, rkey, 0);
    complete("fetch-add");
    $display("sent again %0d", a.count("retransmitted"));

    a.post_read(qpn, 0, 1, 8);
    complete("read");
    status = b.next_reason(text);
    $display("%s\nnow %0d ps", text, $time);
    a.remove_qp(qpn);
    a.reset_qp(qpn);
  end
endmodule
