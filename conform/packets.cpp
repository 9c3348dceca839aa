#include "conform/packets.hpp"

#include <fmt/format.h>

#include "common/limits.hpp"
#include "nic/net/discovery.hpp"
#include "transport/wire/icrc.hpp"
#include "transport/wire/icrc_slips.hpp"

namespace uroce::conform {

void Twisted::shorten(size_t count) {
  bytes.resize(bytes.size() - count);
  wire::set_lengths(ip(), is_ipv4, bytes.size() - ip_at);
}

Data frame_of(const wire::Route& route, const Request& request) {
  Data bytes(request.payload.size() + 2 * limits::header_bytes);
  const wire::Draft draft = route.write(bytes.data(), request, request.payload.size());
  std::ranges::copy(request.payload, draft.payload());
  bytes.resize(draft.length);
  Twisted frame{std::move(bytes), draft.ip_offset, draft.bth_offset, route.path().source.is_v4()};
  if (request.twist.before_sealing != nullptr) request.twist.before_sealing(frame);
  wire::seal(MutableBytes(frame.bytes).subspan(frame.ip_at));
  if (request.twist.after_sealing != nullptr) request.twist.after_sealing(frame);
  frame.bytes.resize(std::max(frame.bytes.size(), nic::shortest_frame));
  return std::move(frame.bytes);
}

std::string text_of(const Request& request) {
  const wire::OpcodeInfo& info = request.info();
  std::string text = fmt::format("{} psn {}{}", wire::opcode_name(request.opcode),
                                 request.psn.value(), request.ack_request ? ", AckReq" : "");
  if (info.carries(wire::has::reth | wire::has::atomic_eth))
    text += fmt::format(", addr {:#x} rkey {:#x}", request.address, raw(request.rkey));
  if (info.carries(wire::has::reth)) text += fmt::format(" length {}", request.length);
  if (request.opcode == wire::op::fetch_add) text += fmt::format(" add {:#x}", request.operand);
  if (request.opcode == wire::op::compare_swap)
    text += fmt::format(" compare {:#x} swap {:#x}", request.compare, request.operand);
  if (!request.payload.empty()) text += fmt::format(", payload {}", request.payload.size());
  if (request.twist.text != nullptr) text += fmt::format(", with {}", request.twist.text);
  return text;
}

std::string nak_text(uint8_t syndrome) {
  const char* meaning = "reserved";
  if ((syndrome & ~wire::syndrome::value_mask) == wire::syndrome::rnr) meaning = "RNR";
  if (syndrome == wire::syndrome::sequence_error) meaning = "PSN sequence error";
  if (syndrome == wire::syndrome::invalid_request) meaning = "invalid request";
  if (syndrome == wire::syndrome::access_error) meaning = "remote access error";
  if (syndrome == wire::syndrome::operational_error) meaning = "remote operational error";
  return fmt::format("NAK {:#04x} ({})", syndrome, meaning);
}

std::string text_of(const Answer& answer) {
  const bool is_plain = answer.opcode == wire::op::acknowledge;
  const std::string kind = answer.is_ack() ? "ACK"
                           : is_plain      ? nak_text(answer.syndrome)
                                           : wire::opcode_name(answer.opcode);
  std::string text = fmt::format("{} psn {}", kind, answer.psn.value());
  if (answer.info().carries(wire::has::aeth)) {
    if (!is_plain && !answer.is_positive()) text += ", " + nak_text(answer.syndrome);
    text += fmt::format(", msn {}", answer.msn);
  }
  if (answer.opcode == wire::op::atomic_acknowledge)
    text += fmt::format(", value {:#x}", answer.operand);
  if (!answer.payload.empty()) text += fmt::format(", payload {}", answer.payload.size());
  if (answer.pad != 0) text += fmt::format(", pad {}", answer.pad);
  return text;
}

std::string hex_text(Bytes bytes) {
  std::string text;
  for (const uint8_t byte : bytes.first(std::min<size_t>(bytes.size(), 16)))
    text += fmt::format("{}{:02x}", text.empty() ? "" : " ", byte);
  return text;
}

}  // namespace uroce::conform
