#include "mr/word_claim.hpp"

#include <algorithm>
#include <array>
#include <boost/intrusive/list.hpp>
#include <condition_variable>
#include <mutex>

namespace uroce::mr {
namespace {

constexpr uint64_t smallest_page = 4096;

// The lock is held only to change the list.
struct alignas(64) Claims {
  std::mutex lock;
  std::condition_variable ended;
  boost::intrusive::list<WordClaim> held;
};

// However a word is mapped, its offset in its page is the same.
std::array<Claims, smallest_page / sizeof(uint64_t)> by_offset;

Claims& claims_at(uint64_t address) {
  return by_offset[address % smallest_page / sizeof(uint64_t)];
}

}  // namespace

bool WordClaim::excludes(const WordClaim& other) const {
  return (word_.may_be_shared && other.word_.may_be_shared) ||
         (word_.process == other.word_.process && word_.address == other.word_.address);
}

WordClaim::WordClaim(const Word& word) : word_(word) {
  Claims& claims = claims_at(word_.address);
  std::unique_lock lock(claims.lock);
  claims.ended.wait(lock, [&] {
    return std::ranges::none_of(claims.held, [&](const WordClaim& held) { return excludes(held); });
  });
  claims.held.push_back(*this);
}

WordClaim::~WordClaim() {
  Claims& claims = claims_at(word_.address);
  const std::lock_guard lock(claims.lock);
  claims.held.erase(claims.held.iterator_to(*this));
  claims.ended.notify_all();
}

}  // namespace uroce::mr
