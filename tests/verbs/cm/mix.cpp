#include "tests/verbs/cm/mix.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

namespace check {
namespace {

using Random = std::mt19937_64;

struct Kind {
  ibv_wr_opcode opcode;
  const char* name;
};

// A kind that is listed twice comes twice as often.
constexpr std::array kinds{Kind{IBV_WR_RDMA_WRITE, "Write"},
                           Kind{IBV_WR_RDMA_WRITE_WITH_IMM, "Write with immediate"},
                           Kind{IBV_WR_SEND, "Send"},
                           Kind{IBV_WR_SEND_WITH_IMM, "Send with immediate"},
                           Kind{IBV_WR_RDMA_READ, "Read"},
                           Kind{IBV_WR_RDMA_READ, "Read"},
                           Kind{IBV_WR_ATOMIC_FETCH_AND_ADD, "fetch-add"},
                           Kind{IBV_WR_ATOMIC_CMP_AND_SWP, "compare-swap"}};

size_t any_length(Random& random) {
  constexpr size_t mtu = 1024;
  switch (random() % 8) {
    case 0:
    case 1: return 1 + random() % 64;
    case 2:
    case 3: return (1 + random() % 4) * mtu + random() % 3 - 1;
    case 4: return 1 + random() % (64 * mtu);
    default: return 1 + random() % (8 * mtu);
  }
}

}  // namespace

std::string Step::name() const {
  return "step " + std::to_string(number) + ", a " +
         std::ranges::find(kinds, opcode, &Kind::opcode)->name + " of " + std::to_string(length) +
         " bytes";
}

Mix::Mix(uint32_t count, uint64_t seed) {
  constexpr size_t least_gap = 8;
  Random random(seed);
  uint64_t counter = 0;
  size_t end = counter_offset + sizeof counter;
  Step latest_put;
  for (uint32_t number = 0; number < count; ++number) {
    Step step{.number = number, .opcode = kinds[random() % kinds.size()].opcode};
    const bool reads_back = step.is_read() && latest_put.length != 0 && random() % 2 == 0;
    step.offset = step.remote_offset = end + least_gap + random() % 8;
    step.length = step.is_atomic() ? sizeof counter
                  : reads_back     ? latest_put.length
                                   : any_length(random);
    end = step.offset + step.length;
    at_requester.resize(end + least_gap, guard_byte);
    at_responder.resize(end + least_gap, guard_byte);

    uint8_t* const place = &at_requester[step.offset];
    if (step.is_atomic()) {
      step.remote_offset = counter_offset;
      step.before = counter;
      step.after = counter += 1 + random() % UINT32_MAX;
      std::memcpy(place, &step.before, step.length);
    } else if (reads_back) {
      step.remote_offset = latest_put.offset;
      std::memcpy(place, &at_responder[step.remote_offset], step.length);
    } else {
      std::generate_n(place, step.length, [&] { return static_cast<uint8_t>(random()); });
      std::memcpy(&at_responder[step.offset], place, step.length);
      if (!step.is_read()) latest_put = step;
    }
    steps.push_back(step);
  }
  std::memcpy(&at_responder[counter_offset], &counter, sizeof counter);
}

}  // namespace check
