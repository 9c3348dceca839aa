// The ICRC of a RoCEv2 frame over IPv4, a byte at a time: Ethernet's CRC-32 from the IP header on,
// in which the fields that a router may change count as all ones.
`timescale 1ns / 1ps
module icrc (
    input  wire        clk,
    input  wire        enable,
    input  wire [15:0] offset,  // Of the byte in its Ethernet frame.
    input  wire [ 7:0] data,
    output wire [31:0] value,   // Of the bytes so far. Its lowest byte is sent first.
    output wire        is_good  // The bytes so far end in their own ICRC.
);
  // The sum starts with eight bytes of ones, which leave this. So does any good frame.
  localparam [31:0] RESIDUE = 32'hdebb20e3;

  // The TOS, the TTL, both checksums, and the BTH's byte with FECN and BECN.
  wire is_masked = offset == 15 || offset == 22 || offset == 24 || offset == 25 ||
                   offset == 40 || offset == 41 || offset == 46;

  function [31:0] step(input [31:0] from, input [7:0] octet);
    integer i;
    begin
      step = from ^ {24'd0, octet};
      for (i = 0; i < 8; i = i + 1) step = step >> 1 ^ (step[0] ? 32'hedb88320 : 32'd0);
    end
  endfunction

  reg [31:0] crc;
  always @(posedge clk)
    if (enable) crc <= offset < 14 ? RESIDUE : step(crc, is_masked ? 8'hff : data);

  assign value   = ~crc;
  assign is_good = crc == RESIDUE;
endmodule
