// Which lcore each QP number belongs to. The control thread writes it, and every lcore reads it.
#pragma once

#include <atomic>
#include <optional>

#include "common/fd.hpp"
#include "common/ids.hpp"

namespace uroce::emulator {

class QpDirectory {
 public:
  static constexpr uint32_t first_chosen = 0x11;

  std::optional<unsigned> lcore_of(Qpn qpn) const {
    const unsigned entry = at(qpn).load(std::memory_order_relaxed);
    return entry == 0 ? std::nullopt : std::optional(entry - 1);
  }

  void claim(Qpn qpn, unsigned lcore) { at(qpn).store(static_cast<uint8_t>(lcore + 1)); }
  void release(Qpn qpn) { at(qpn).store(0); }

  // Numbers go round, so that a late frame does not find a new QP under an old number.
  std::optional<Qpn> claim_any(unsigned lcore) {
    for (uint32_t tries = 0; tries < mask24; ++tries) {
      const Qpn qpn{next_};
      next_ = next_ + 1 == raw(multicast_qpn) ? first_chosen : next_ + 1;
      if (lcore_of(qpn)) continue;
      claim(qpn, lcore);
      return qpn;
    }
    return std::nullopt;
  }

 private:
  std::atomic_ref<uint8_t> at(Qpn qpn) const { return std::atomic_ref(entries_.data()[raw(qpn)]); }

  Mapping entries_{size_t{mask24} + 1};
  uint32_t next_ = first_chosen;
};

}  // namespace uroce::emulator
