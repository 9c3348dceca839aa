// A RoCEv2 responder with one RC QP and one region, which takes RDMA Writes over IPv4. It stores a
// frame, judges it, copies its payload and answers, each in turn and a byte in a cycle.
`timescale 1ns / 1ps
module write_responder #(
    parameter [47:0] MAC      = 48'h02_00_00_00_00_02,
    parameter [31:0] IP       = {8'd10, 8'd0, 8'd0, 8'd2},
    parameter [31:0] PEER_IP  = {8'd10, 8'd0, 8'd0, 8'd1},
    parameter [23:0] QPN      = 24'h22,
    parameter [23:0] PEER_QPN = 24'h11,
    parameter [31:0] RKEY     = 32'h1234,
    parameter [63:0] ADDR     = 64'h10000,
    parameter [63:0] SIZE     = 16384,
    parameter [31:0] MTU      = 1024
) (
    input wire        clk,
    input wire        rst,       // Makes the QP new. The memory stays.
    input wire [23:0] first_psn, // What it expects after a reset.

    input  wire [7:0] s_axis_tdata,
    input  wire       s_axis_tlast,
    input  wire       s_axis_tvalid,
    output wire       s_axis_tready,

    output wire [7:0] m_axis_tdata,
    output wire       m_axis_tlast,
    output wire       m_axis_tvalid,
    input  wire       m_axis_tready
);
  localparam [7:0] FIRST = 8'h06, MIDDLE = 8'h07, LAST = 8'h08, ONLY = 8'h0a;
  localparam [7:0] READ_RESPONSE = 8'h0d, ACKNOWLEDGE = 8'h11, ATOMIC_ACKNOWLEDGE = 8'h12;
  localparam [7:0] ACK = 8'h1f, NAK_SEQUENCE = 8'h60, NAK_INVALID = 8'h61, NAK_ACCESS = 8'h62;
  localparam [1:0] RECEIVE = 0, JUDGE = 1, COPY = 2, ANSWER = 3;
  localparam FRAME_BITS = $clog2(MTU) + 1, MEMORY_BITS = $clog2(SIZE);

  reg [7:0] memory[0:SIZE-1];
  reg [7:0] frame[0:2*MTU-1];
  reg [1:0] state;
  reg [15:0] offset;  // In the frame that is being received, copied or sent.

  // The QP.
  reg [23:0] expected_psn, msn;
  reg has_failed, has_reported_gap;
  reg [MEMORY_BITS-1:0] place;  // Where the next byte of the message goes.
  reg [31:0] remaining;         // Of the message. It is 0 between messages.

  // The frame's headers: Ethernet, IP, UDP, the BTH and, at the start of a message, the RETH.
  wire [47:0] to_mac     = {frame[0], frame[1], frame[2], frame[3], frame[4], frame[5]};
  wire [47:0] from_mac   = {frame[6], frame[7], frame[8], frame[9], frame[10], frame[11]};
  wire        is_ipv4    = {frame[12], frame[13], frame[14]} == 24'h0800_45;
  wire [15:0] ip_length  = {frame[16], frame[17]};
  wire        is_whole   = {frame[20][5:0], frame[21]} == 0;
  wire [31:0] from_ip    = {frame[26], frame[27], frame[28], frame[29]};
  wire [31:0] to_ip      = {frame[30], frame[31], frame[32], frame[33]};
  wire        is_roce    = frame[23] == 17 && {frame[36], frame[37]} == 4791;
  wire [15:0] udp_length = {frame[38], frame[39]};
  wire [ 7:0] opcode     = frame[42];
  wire [ 1:0] pad        = frame[43][5:4];
  wire [ 3:0] version    = frame[43][3:0];
  wire [14:0] partition  = {frame[44][6:0], frame[45]};
  wire [23:0] qpn        = {frame[47], frame[48], frame[49]};
  wire        wants_ack  = frame[50][7];
  wire [23:0] psn        = {frame[51], frame[52], frame[53]};
  wire [63:0] address    = {frame[54], frame[55], frame[56], frame[57],
                            frame[58], frame[59], frame[60], frame[61]};
  wire [31:0] rkey       = {frame[62], frame[63], frame[64], frame[65]};
  wire [31:0] dma_length = {frame[66], frame[67], frame[68], frame[69]};

  wire starts = opcode == FIRST || opcode == ONLY;
  wire ends   = opcode == LAST || opcode == ONLY;
  // The lengths come from the IP header, as Ethernet pads short frames.
  wire [15:0] frame_end     = ip_length + 14;
  wire [15:0] payload_start = starts ? 70 : 54;
  wire [15:0] payload_end   = frame_end - 4 - {14'd0, pad};
  wire [31:0] payload       = {16'd0, payload_end - payload_start};

  // A frame that fails any of these is dropped in silence.
  wire icrc_is_good;
  wire is_intact = is_ipv4 && is_whole && is_roce && ip_length >= 44 && offset >= frame_end &&
                   udp_length == ip_length - 20 && payload_end >= payload_start && icrc_is_good;
  wire is_ours = to_mac == MAC && to_ip == IP && from_ip == PEER_IP && version == 0 &&
                 partition == 15'h7fff && qpn == QPN;
  wire is_rc_request = opcode < 8'h20 && (opcode < READ_RESPONSE || opcode > ATOMIC_ACKNOWLEDGE);

  // The half of the PSNs that lies behind the expected one is duplicates.
  wire [23:0] distance = psn - expected_psn;
  wire is_duplicate = distance[23];

  wire is_in_order = remaining == 0 ? starts : opcode == MIDDLE || opcode == LAST;
  wire [31:0] due = starts ? dma_length : remaining;
  wire has_its_length = ip_length[1:0] == 0 &&
                        (ends ? payload == due && payload <= MTU : payload == MTU && due > MTU);

  // A Write of no bytes touches no memory, so its key is not looked at. No sum here can overflow.
  wire [63:0] start = address - ADDR;
  wire is_allowed = !starts || dma_length == 0 ||
                    (rkey == RKEY && start < SIZE && {32'd0, dma_length} <= SIZE - start);

  // The answer. An ACK names the last PSN that was executed, and a NAK the one that is expected.
  localparam [31:0] SUM = 32'h4500 + 48 + 32'h4000 + 32'h4011 + (IP >> 16) + (IP & 32'hffff) +
                          (PEER_IP >> 16) + (PEER_IP & 32'hffff);
  localparam [31:0] FOLDED = (SUM >> 16) + (SUM & 32'hffff);
  localparam [15:0] CHECKSUM = ~(FOLDED[31:16] + FOLDED[15:0]);
  reg  [ 7:0] syndrome;
  wire [23:0] answered_psn = syndrome == ACK ? expected_psn - 24'd1 : expected_psn;
  wire [31:0] crc;
  wire [62*8-1:0] answer = {
    from_mac, MAC, 16'h0800,
    16'h4500, 16'd48, 16'd0, 16'h4000, 8'd64, 8'd17, CHECKSUM, IP, PEER_IP,
    16'hc000, 16'd4791, 16'd28, 16'd0,
    ACKNOWLEDGE, 8'h40, 16'hffff, 8'd0, PEER_QPN, 8'd0, answered_psn,
    syndrome, msn,
    crc[7:0], crc[15:8], crc[23:16], crc[31:24]
  };

  assign s_axis_tready = state == RECEIVE && !rst;
  assign m_axis_tvalid = state == ANSWER;
  assign m_axis_tdata  = answer[8*(61-offset[5:0])+:8];
  assign m_axis_tlast  = offset == 61;
  wire receives = s_axis_tvalid && s_axis_tready;
  wire sends    = m_axis_tvalid && m_axis_tready;

  // It never receives and sends at once, so one sum serves both.
  icrc sum (
      .clk(clk),
      .enable(receives && (offset < 18 || offset < frame_end) || sends && offset < 58),
      .offset(offset),
      .data(sends ? m_axis_tdata : s_axis_tdata),
      .value(crc),
      .is_good(icrc_is_good)
  );

  task answer_with(input [7:0] code);
    begin
      syndrome <= code;
      state    <= ANSWER;
    end
  endtask

  always @(posedge clk) begin
    case (state)
      RECEIVE:
      if (receives) begin
        if (offset >> FRAME_BITS == 0) frame[offset[FRAME_BITS-1:0]] <= s_axis_tdata;
        offset <= offset + 1;
        if (s_axis_tlast) state <= JUDGE;
      end

      JUDGE: begin
        offset <= 0;
        if (!is_intact || !is_ours || !is_rc_request || has_failed) begin
          state <= RECEIVE;
        end else if (is_duplicate) begin
          answer_with(ACK);
        end else if (distance != 0) begin
          // One NAK for each gap: more would make the requester start again and again.
          has_reported_gap <= 1;
          if (has_reported_gap) state <= RECEIVE;
          else answer_with(NAK_SEQUENCE);
        end else if (!is_in_order || !has_its_length) begin
          has_failed <= 1;
          answer_with(NAK_INVALID);
        end else if (!is_allowed) begin
          has_failed <= 1;
          answer_with(NAK_ACCESS);
        end else begin
          has_reported_gap <= 0;
          expected_psn <= expected_psn + 1;
          remaining <= due - payload;
          if (starts) place <= start[MEMORY_BITS-1:0];
          if (ends) msn <= msn + 1;
          offset <= payload_start;
          state  <= COPY;
        end
      end

      COPY:
      if (offset != payload_end) begin
        memory[place] <= frame[offset[FRAME_BITS-1:0]];
        place  <= place + 1;
        offset <= offset + 1;
      end else begin
        offset <= 0;
        if (wants_ack) answer_with(ACK);
        else state <= RECEIVE;
      end

      ANSWER:
      if (sends) begin
        offset <= m_axis_tlast ? 0 : offset + 1;
        if (m_axis_tlast) state <= RECEIVE;
      end
    endcase

    if (rst) begin
      state <= RECEIVE;
      offset <= 0;
      expected_psn <= first_psn;
      msn <= 0;
      has_failed <= 0;
      has_reported_gap <= 0;
      remaining <= 0;
    end
  end
endmodule
