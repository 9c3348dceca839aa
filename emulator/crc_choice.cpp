#include "emulator/crc_choice.hpp"

#include <algorithm>

#include "common/ids.hpp"
#include "common/limits.hpp"
#include "transport/wire/crc.hpp"
#include "transport/wire/icrc.hpp"

namespace uroce::emulator {
namespace {

// The best of several tries, as one may be interrupted, or find the caches cold.
template <class Function, class... Arguments>
Function faster_of(Function usual, Function other, int calls, const Arguments&... arguments) {
  const auto time_of = [&](Function function) {
    const Time start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) function(0, arguments...);
    return std::chrono::steady_clock::now() - start;
  };
  Duration best_usual = Duration::max();
  Duration best_other = Duration::max();
  for (int attempt = 0; attempt < 16; ++attempt) {
    best_usual = std::min(best_usual, time_of(usual));
    best_other = std::min(best_other, time_of(other));
  }
  return best_other < best_usual ? other : usual;
}

}  // namespace

void choose_crc() {
  const std::vector<wire::CrcWay> ways = wire::crc_ways();
  const wire::CrcWay& table = ways.front();
  const wire::CrcWay& usual = ways.back();
  std::array<uint8_t, limits::mtu> payload{};
  for (size_t i = 0; i < payload.size(); ++i) payload[i] = static_cast<uint8_t>(i * i);
  const Bytes small_packet = Bytes(payload).first(64);
  wire::use_for_icrc({faster_of(usual.of_short, table.of_short, 32, small_packet, wire::CrcMask{}),
                      faster_of(usual.of_long, table.of_long, 2, Bytes(payload), nullptr)});
}

}  // namespace uroce::emulator
