#include "embed/qp_config.hpp"

#include "embed/regions.hpp"

namespace uroce::embed {

QpConfig QpConfig::parse(const char* text, Qpn spare) {
  const Settings in(text, {"type",          "qpn",
                           "peer_ip",       "peer_qpn",
                           "psn",           "send_psn",
                           "mtu",           "access",
                           "timeout",       "retry_cnt",
                           "rnr_retry",     "min_rnr_timer",
                           "max_rd_atomic", "max_dest_rd_atomic",
                           "qkey",          "dscp",
                           "recv",          "recv_depth",
                           "recv_size",     "psn_check",
                           "on_error"});
  constexpr std::array types{QpType::rc, QpType::uc, QpType::ud};
  QpConfig config{.type = types[in.choice("type", {"rc", "uc", "ud"})],
                  .qpn = in.number_or("qpn", 2, mask24 - 1, spare),
                  .peer = in.has("peer_ip") ? in.ip("peer_ip") : Ip{},
                  .dscp = in.number_or<uint8_t>("dscp", 0, 63, 0)};
  config.attributes = {
      .access = access_of(in),
      .qkey = in.number_or("qkey", 0, UINT32_MAX, 0x11111111U),
      .mtu = in.mtu(),
      .dest_qpn = in.number_or("peer_qpn", 0, mask24, config.qpn),
      .rq_psn = Psn(in.number_or("psn", 0, mask24, 0U)),
      .sq_psn = Psn(in.number_or("send_psn", 0, mask24, 0U)),
      .timeout = in.number_or<uint8_t>("timeout", 0, 31, 8),
      .retry_count = in.number_or<uint8_t>("retry_cnt", 0, 7, 7),
      .rnr_retry = in.number_or<uint8_t>("rnr_retry", 0, 7, 7),
      .min_rnr_timer = in.number_or<uint8_t>("min_rnr_timer", 0, 31, 12),
      .max_rd_atomic = in.number_or<uint8_t>("max_rd_atomic", 1, limits::rd_atomic, 1),
      .max_dest_rd_atomic = in.number_or<uint8_t>("max_dest_rd_atomic", 0, limits::rd_atomic, 16)};

  const size_t recv = in.choice("recv", {"sink", "none", "keep"});
  config.leniency = {.any_peer = config.peer.is_unspecified(),
                     .reply_to_sender = true,
                     .sink = recv == 0,
                     .resync = in.choice("psn_check", {"strict", "resync"}) == 1,
                     .continue_on_error = in.choice("on_error", {"halt", "continue"}) == 1};
  if (recv == 2) {
    config.receives = in.number_or("recv_depth", 1, 65536, 1024U);
    config.receive_bytes =
        in.has("recv_size") ? static_cast<uint32_t>(in.size("recv_size", 1U << 30)) : 64U << 10;
  } else if (in.has("recv_depth") || in.has("recv_size")) {
    reject("recv_depth and recv_size need recv=keep");
  }
  return config;
}

}  // namespace uroce::embed
