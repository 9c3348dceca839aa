#include "qp/attributes.hpp"

#include <array>
#include <bit>

#include "common/limits.hpp"

namespace uroce::qp {
namespace {

using namespace attr;

struct Step {
  uint32_t required;
  uint32_t optional;
};

// What each service has no use for. The steps below are written for all at once.
uint32_t foreign_to(QpType type) {
  constexpr uint32_t reliable =
      timeout | retry_count | rnr_retry | max_rd_atomic | max_dest_rd_atomic | min_rnr_timer;
  constexpr uint32_t connected =
      access | address | path_mtu | rq_psn | dest_qpn | alternate_path | migration_state;
  if (is_reliable(type)) return qkey;
  return type == QpType::uc ? qkey | reliable : reliable | connected;
}

// An XRC QP is half of an RC QP. As in Linux, it may be given the other half's attributes.
uint32_t ignored_by(QpType type) {
  if (type == QpType::xrc_send) return max_dest_rd_atomic | min_rnr_timer;
  return type == QpType::xrc_receive ? max_rd_atomic | retry_count | rnr_retry : 0;
}

std::optional<Step> step_between(QpType type, QpState from, QpState to) {
  using enum QpState;
  constexpr uint32_t initial = pkey_index | port | access | qkey;
  constexpr uint32_t sending = timeout | retry_count | rnr_retry | max_rd_atomic;
  constexpr uint32_t running =
      current_state | access | qkey | alternate_path | migration_state | min_rnr_timer;

  // The spec's diagram has no way from RESET to ERR, and Linux refuses it.
  if (to == reset || (to == error && from != reset)) return Step{0, 0};
  if (from == reset && to == init) return Step{initial, 0};
  if (from == init && to == init) return Step{0, initial};
  if (from == init && to == rtr) {
    return Step{address | path_mtu | dest_qpn | rq_psn | max_dest_rd_atomic | min_rnr_timer,
                alternate_path | access | pkey_index | qkey};
  }
  if (from == rtr && to == rts) return Step{sq_psn | sending, running};
  if ((from == rts || from == sqd) && to == rts) return Step{0, running};
  if (from == sqe && to == rts) return Step{0, current_state | access | qkey};
  if (from == rts && to == sqd) return Step{0, notify_drained};
  if (from == sqd && to == sqd) {
    return Step{0, (running & ~current_state) | pkey_index | address | sending |
                       max_dest_rd_atomic | (is_reliable(type) ? port : 0)};
  }
  return std::nullopt;
}

const char* name_of_first(uint32_t mask) {
  constexpr std::array names{"IBV_QP_STATE",
                             "IBV_QP_CUR_STATE",
                             "IBV_QP_EN_SQD_ASYNC_NOTIFY",
                             "IBV_QP_ACCESS_FLAGS",
                             "IBV_QP_PKEY_INDEX",
                             "IBV_QP_PORT",
                             "IBV_QP_QKEY",
                             "IBV_QP_AV",
                             "IBV_QP_PATH_MTU",
                             "IBV_QP_TIMEOUT",
                             "IBV_QP_RETRY_CNT",
                             "IBV_QP_RNR_RETRY",
                             "IBV_QP_RQ_PSN",
                             "IBV_QP_MAX_QP_RD_ATOMIC",
                             "IBV_QP_ALT_PATH",
                             "IBV_QP_MIN_RNR_TIMER",
                             "IBV_QP_SQ_PSN",
                             "IBV_QP_MAX_DEST_RD_ATOMIC",
                             "IBV_QP_PATH_MIG_STATE",
                             "IBV_QP_CAP",
                             "IBV_QP_DEST_QPN"};
  const auto bit = static_cast<size_t>(std::countr_zero(mask));
  return bit < names.size() ? names[bit] : "an unknown attribute";
}

}  // namespace

void Attributes::merge(const Attributes& changes, uint32_t mask) {
  const auto take = [&](uint32_t bit, auto field) {
    if ((mask & bit) != 0) this->*field = changes.*field;
  };
  take(attr::access, &Attributes::access);
  take(attr::qkey, &Attributes::qkey);
  take(attr::path_mtu, &Attributes::mtu);
  take(attr::dest_qpn, &Attributes::dest_qpn);
  take(attr::rq_psn, &Attributes::rq_psn);
  take(attr::sq_psn, &Attributes::sq_psn);
  take(attr::timeout, &Attributes::timeout);
  take(attr::retry_count, &Attributes::retry_count);
  take(attr::rnr_retry, &Attributes::rnr_retry);
  take(attr::min_rnr_timer, &Attributes::min_rnr_timer);
  take(attr::max_rd_atomic, &Attributes::max_rd_atomic);
  take(attr::max_dest_rd_atomic, &Attributes::max_dest_rd_atomic);
  take(attr::notify_drained, &Attributes::notify_drained);
  round_depths();
}

void Attributes::round_depths() {
  static_assert(std::has_single_bit(limits::rd_atomic));
  for (uint8_t* depth : {&max_rd_atomic, &max_dest_rd_atomic}) {
    if (*depth != 0) *depth = std::bit_ceil(*depth);
  }
}

Objection check_transition(QpType type, QpState from, QpState to, uint32_t mask) {
  const auto refuse = [&](Reason reason, const char* field) {
    return Refusal{.reason = reason,
                   .expected = static_cast<uint64_t>(from),
                   .actual = static_cast<uint64_t>(to),
                   .detail = mask,
                   .field = field};
  };
  const auto step = step_between(type, from, to);
  if (!step) return refuse(Reason::qp_transition_invalid, "");
  const uint32_t required = step->required & ~foreign_to(type) & ~ignored_by(type);
  const uint32_t allowed = ((step->required | step->optional) & ~foreign_to(type)) | state;
  if (const uint32_t missing = required & ~mask) {
    return refuse(Reason::qp_attribute_missing, name_of_first(missing));
  }
  if (const uint32_t extra = mask & ~allowed) {
    return refuse(Reason::qp_attribute_unexpected, name_of_first(extra));
  }
  return std::nullopt;
}

Objection check_values(const Attributes& changes, uint32_t mask) {
  struct Bound {
    uint32_t bit;
    uint32_t value;
    uint32_t limit;
    const char* field;
  };
  for (const Bound& bound : {
           Bound{timeout, changes.timeout, 31, "ibv_modify_qp: timeout"},
           Bound{retry_count, changes.retry_count, 7, "ibv_modify_qp: retry_cnt"},
           Bound{rnr_retry, changes.rnr_retry, 7, "ibv_modify_qp: rnr_retry"},
           Bound{min_rnr_timer, changes.min_rnr_timer, 31, "ibv_modify_qp: min_rnr_timer"},
           Bound{dest_qpn, raw(changes.dest_qpn), mask24, "ibv_modify_qp: dest_qp_num"},
           Bound{max_rd_atomic, changes.max_rd_atomic, limits::rd_atomic,
                 "ibv_modify_qp: max_rd_atomic"},
           Bound{max_dest_rd_atomic, changes.max_dest_rd_atomic, limits::rd_atomic,
                 "ibv_modify_qp: max_dest_rd_atomic"},
       }) {
    if ((mask & bound.bit) != 0 && bound.value > bound.limit) {
      return Refusal{.reason = Reason::verb_above_limit,
                     .expected = bound.limit,
                     .actual = bound.value,
                     .field = bound.field};
    }
  }
  return std::nullopt;
}

// In steps of 10 us: 1, 2, 3, 4, 6, 8, 12 and so on, doubling every second code. 0 is the longest.
Duration rnr_delay(uint8_t timer) {
  const unsigned code = timer == 0 ? 32 : timer;
  const unsigned steps = code == 1 ? 1 : (2 + code % 2) << (code / 2 - 1);
  return std::chrono::microseconds(10 * steps);
}

}  // namespace uroce::qp
