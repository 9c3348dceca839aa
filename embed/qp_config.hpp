// What uroce_add_qp() is told: the keys of the config's [[qp]].
#pragma once

#include "qp/queue_pair.hpp"

namespace uroce::embed {

struct QpConfig {
  // `spare` serves if the settings have no number.
  static QpConfig parse(const char* settings, Qpn spare);

  QpType type = QpType::rc;
  Qpn qpn{};
  Ip peer{};  // Unspecified if it takes any sender's packets, and posts nothing.
  uint8_t dscp = 0;
  qp::Attributes attributes{};
  qp::Leniency leniency{};
  uint32_t recv_depth = 0;  // 0 unless it keeps messages.
  uint32_t recv_size = 0;
};

}  // namespace uroce::embed
