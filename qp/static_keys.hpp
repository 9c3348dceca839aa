// The keys of a static QP, which the config and liburoce share. `Keys` is either's reader, and
// `Config` its record of a QP.
#pragma once

#include <bit>

#include "common/limits.hpp"
#include "common/values.hpp"
#include "qp/queue_pair.hpp"

namespace uroce::qp {

inline const std::vector<std::string> responder_keys{
    "access", "max_dest_rd_atomic", "min_rnr_timer", "recv", "psn_check", "on_error"};
inline const std::vector<std::string> connection_keys{
    "type",      "qpn",           "peer_ip",  "peer_qpn",   "psn",
    "mtu",       "qkey",          "send_psn", "timeout",    "retry_cnt",
    "rnr_retry", "max_rd_atomic", "dscp",     "recv_depth", "recv_size"};

template <class Keys>
Access read_access(const Keys& in) {
  const auto words = in.list("access");
  if (!words) return rights::remote;
  Access access = 0;
  for (const std::string& word : *words) {
    if (lowered(word) == "none" && words->size() == 1) break;
    const auto* right = std::ranges::find(rights::configurable, lowered(word), rights::name);
    if (right == rights::configurable.end()) {
      in.fail("access",
              "access has \"" + excerpt(word) + "\", but takes only write, read, atomic and flush");
    }
    access |= *right;
  }
  return access;
}

template <class Keys>
uint32_t read_mtu(const Keys& in) {
  const uint64_t mtu = in.size_or("mtu", UINT32_MAX, 1024);
  if (mtu < 256 || mtu > limits::mtu || !std::has_single_bit(mtu))
    in.fail("mtu", "mtu is " + std::to_string(mtu) + ", but must be 256, 512, 1024, 2048 or 4096");
  return static_cast<uint32_t>(mtu);
}

// A listener has these too. The first way to receive is "sink".
template <class Keys, class Config>
void read_responder_keys(const Keys& in, const std::vector<std::string>& ways_to_receive,
                         Config& qp) {
  qp.attributes = {
      .access = read_access(in),
      .min_rnr_timer = in.number_or("min_rnr_timer", 0, 31, uint8_t{12}),
      .max_dest_rd_atomic = in.number_or("max_dest_rd_atomic", 0, limits::rd_atomic, uint8_t{16})};
  qp.leniency = {.sink = in.choice("recv", ways_to_receive) == 0,
                 .resync = in.choice("psn_check", {"strict", "resync"}) == 1,
                 .continue_on_error = in.choice("on_error", {"halt", "continue"}) == 1};
}

template <class Keys, class Config>
void read_keeping_keys(const Keys& in, Config& qp) {
  constexpr uint64_t most_bytes = uint64_t{4} << 30;
  const auto depth = in.number_or("recv_depth", 1, 65536, 1024U);
  const uint64_t size = in.size_or("recv_size", limits::posted_bytes, 64U << 10);
  if (in.choice("recv", {"sink", "none", "keep"}) != 2) return;
  if (depth * size > most_bytes) {
    in.fail(in.has("recv_size") ? "recv_size" : "recv_depth",
            "recv_depth times recv_size is " + size_text(depth * size) + ", and the limit is " +
                size_text(most_bytes) + ": lower one of them");
  }
  qp.recv_depth = depth;
  qp.recv_size = static_cast<uint32_t>(size);
}

// After the responder's keys. `qp` has its number and its peer's address already.
template <class Keys, class Config>
void read_connection_keys(const Keys& in, uint8_t usual_timeout, Config& qp) {
  constexpr std::array types{QpType::rc, QpType::uc, QpType::ud};
  qp.type = types[in.choice("type", {"rc", "uc", "ud"})];
  Attributes& attributes = qp.attributes;
  attributes.dest_qpn = Qpn{in.number_or("peer_qpn", 0, mask24, raw(qp.qpn))};
  attributes.rq_psn = Psn(in.number_or("psn", 0, mask24, 0U));
  attributes.qkey = in.number_or("qkey", 0, UINT32_MAX, 0x11111111U);
  attributes.mtu = read_mtu(in);
  attributes.sq_psn = Psn(in.number_or("send_psn", 0, mask24, 0U));
  attributes.timeout = in.number_or("timeout", 0, 31, usual_timeout);
  attributes.retry_count = in.number_or("retry_cnt", 0, 7, uint8_t{7});
  attributes.rnr_retry = in.number_or("rnr_retry", 0, 7, uint8_t{7});
  attributes.max_rd_atomic = in.number_or("max_rd_atomic", 1, limits::rd_atomic, uint8_t{1});
  qp.dscp = in.number_or("dscp", 0, 63, uint8_t{0});
  qp.leniency.any_peer = qp.peer.is_unspecified();
  qp.leniency.reply_to_sender = true;
  read_keeping_keys(in, qp);
}

}  // namespace uroce::qp
