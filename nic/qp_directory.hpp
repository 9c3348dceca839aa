// Which pipeline each QP number belongs to. The agent's thread writes it, and every pipeline
// reads it.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "common/ids.hpp"

namespace uroce::nic {

class QpDirectory {
 public:
  static constexpr uint32_t first_chosen = 0x11;

  std::optional<unsigned> pipeline_of(Qpn qpn) const {
    const Page* page = pages_[raw(qpn) / page_entries].load(std::memory_order_acquire);
    const unsigned entry =
        page == nullptr ? 0 : (*page)[raw(qpn) % page_entries].load(std::memory_order_relaxed);
    return entry == 0 ? std::nullopt : std::optional(entry - 1);
  }
  void claim(Qpn qpn, unsigned pipeline) { at(qpn) = static_cast<uint8_t>(pipeline + 1); }
  void release(Qpn qpn) { at(qpn) = 0; }

  // Numbers go round, so that a late frame does not find a new QP under an old number.
  std::optional<Qpn> claim_any(unsigned pipeline) {
    for (uint32_t tries = 0; tries < mask24; ++tries) {
      const Qpn qpn{next_};
      next_ = next_ + 1 == raw(multicast_qpn) ? first_chosen : next_ + 1;
      if (pipeline_of(qpn)) continue;
      claim(qpn, pipeline);
      return qpn;
    }
    return std::nullopt;
  }

 private:
  static constexpr uint32_t page_entries = 1U << 14;
  using Page = std::array<std::atomic<uint8_t>, page_entries>;

  std::atomic<uint8_t>& at(Qpn qpn) {
    std::atomic<Page*>& page = pages_[raw(qpn) / page_entries];
    if (page == nullptr) page = made_.emplace_back(std::make_unique<Page>()).get();
    return (*page)[raw(qpn) % page_entries];
  }

  std::array<std::atomic<Page*>, (mask24 + 1) / page_entries> pages_{};
  std::vector<std::unique_ptr<Page>> made_;
  uint32_t next_ = first_chosen;
};

}  // namespace uroce::nic
