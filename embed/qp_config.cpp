#include "embed/qp_config.hpp"

#include "embed/settings.hpp"
#include "qp/static_keys.hpp"

namespace uroce::embed {

QpConfig QpConfig::parse(const char* text, Qpn spare) {
  constexpr uint8_t usual_timeout = 8;  // A simulator spends real time on each cycle of a wait.
  Settings::Words keys = qp::connection_keys;
  keys.insert(keys.end(), qp::responder_keys.begin(), qp::responder_keys.end());
  const Settings in(text, keys);
  QpConfig config{.qpn = in.number_or("qpn", 2, mask24 - 1, spare),
                  .peer = in.has("peer_ip") ? in.ip("peer_ip") : Ip{}};
  qp::read_responder_keys(in, {"sink", "none", "keep"}, config);
  qp::read_connection_keys(in, usual_timeout, config);
  if (config.recv_depth == 0 && (in.has("recv_depth") || in.has("recv_size")))
    reject("recv_depth and recv_size need recv=keep");
  return config;
}

}  // namespace uroce::embed
