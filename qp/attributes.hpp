// A QP's attributes, and the rules for changing them with Modify QP.
#pragma once

#include "common/refusal.hpp"
#include "common/verbs.hpp"

namespace uroce::qp {

// The bits of ibv_modify_qp's attr_mask.
namespace attr {
constexpr uint32_t state = 1U << 0;
constexpr uint32_t current_state = 1U << 1;
constexpr uint32_t notify_drained = 1U << 2;
constexpr uint32_t access = 1U << 3;
constexpr uint32_t pkey_index = 1U << 4;
constexpr uint32_t port = 1U << 5;
constexpr uint32_t qkey = 1U << 6;
constexpr uint32_t address = 1U << 7;
constexpr uint32_t path_mtu = 1U << 8;
constexpr uint32_t timeout = 1U << 9;
constexpr uint32_t retry_count = 1U << 10;
constexpr uint32_t rnr_retry = 1U << 11;
constexpr uint32_t rq_psn = 1U << 12;
constexpr uint32_t max_rd_atomic = 1U << 13;
constexpr uint32_t alternate_path = 1U << 14;
constexpr uint32_t min_rnr_timer = 1U << 15;
constexpr uint32_t sq_psn = 1U << 16;
constexpr uint32_t max_dest_rd_atomic = 1U << 17;
constexpr uint32_t migration_state = 1U << 18;
constexpr uint32_t dest_qpn = 1U << 20;
}  // namespace attr

struct Attributes {
  Access access = 0;
  uint32_t qkey = 0;
  uint32_t mtu = 1024;
  Qpn dest_qpn{};
  Psn rq_psn{};
  Psn sq_psn{};
  uint8_t timeout = 0;  // 0 waits for ever.
  uint8_t retry_count = 0;
  uint8_t rnr_retry = 0;  // 7 tries for ever.
  uint8_t min_rnr_timer = 0;
  uint8_t max_rd_atomic = 0;
  uint8_t max_dest_rd_atomic = 0;
  bool notify_drained = false;

  // Takes from `changes` the fields that `mask` names.
  void merge(const Attributes& changes, uint32_t mask);
  // Rounds both up to a power of two, as rxe and mlx5 do: programs and peers come to rely on it.
  void round_depths();
};

// Checks that a QP may take this step, with all the attributes it needs and no others.
Objection check_transition(QpType type, QpState from, QpState to, uint32_t mask);
// Checks the range of each field that `mask` names.
Objection check_values(const Attributes& changes, uint32_t mask);

// The wait that an RNR NAK's 5-bit timer stands for.
Duration rnr_delay(uint8_t timer);

}  // namespace uroce::qp
