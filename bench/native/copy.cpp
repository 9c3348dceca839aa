// The ceiling for loopback between two programs: each byte is copied out of one process, passes
// the sender's CRC and the receiver's, and is copied into another.
#include <sys/uio.h>

#include <array>
#include <cstring>
#include <numeric>

#include "bench/native/child.hpp"
#include "bench/native/tool.hpp"
#include "common/fd.hpp"
#include "common/limits.hpp"
#include "transport/wire/crc.hpp"

namespace uroce::bench {
namespace {

constexpr const char* usage = R"(Usage: uroce-copy [OPTION]
Moves 64 KiB messages between two processes in 4 KiB packets, with two process_vm copies and two
CRCs, on one core. Prints JSON.
  --seconds S    stop after this long [1]
)";

constexpr size_t packets = 16;
constexpr size_t message_bytes = packets * limits::mtu;

void expect_whole(ssize_t copied) {
  if (copied != message_bytes) throw_errno("cannot copy between processes");
}

void run(const Arguments& arguments) {
  const double seconds = arguments.seconds(1);
  const Mapping message(message_bytes);
  const Child receiver;
  std::iota(message.data(), message.data() + message_bytes, uint8_t{1});
  const Child sender;

  const Mapping frames(packets * limits::frame_bytes);
  std::array<iovec, packets> payloads{};
  for (size_t i = 0; i < packets; ++i) {
    payloads[i] = {frames.data() + i * limits::frame_bytes, limits::mtu};
  }
  const iovec range{message.data(), message_bytes};
  const auto crc = [fastest = wire::fastest_crc().of_long](const iovec& payload) {
    return fastest(0, {static_cast<uint8_t*>(payload.iov_base), payload.iov_len}, nullptr);
  };

  double messages = 0;
  const Stopwatch watch;
  do {
    expect_whole(process_vm_readv(sender.pid(), payloads.data(), packets, &range, 1, 0));
    std::array<uint32_t, packets> sealed{};
    for (size_t i = 0; i < packets; ++i) sealed[i] = crc(payloads[i]);
    for (size_t i = 0; i < packets; ++i) {
      if (crc(payloads[i]) != sealed[i]) throw std::runtime_error("a CRC changed");
    }
    expect_whole(process_vm_writev(receiver.pid(), payloads.data(), packets, &range, 1, 0));
    ++messages;
  } while (watch.seconds() < seconds);
  const double elapsed = watch.seconds();

  const iovec arrived{frames.data(), message_bytes};
  expect_whole(process_vm_readv(receiver.pid(), &arrived, 1, &range, 1, 0));
  if (std::memcmp(frames.data(), message.data(), message_bytes) != 0) {
    throw std::runtime_error("the receiver has other bytes than were sent");
  }
  print_result({{"seconds", elapsed}, {"gbps", messages * message_bytes * 8e-9 / elapsed}});
}

}  // namespace
}  // namespace uroce::bench

int main(int argc, char** argv) {
  return uroce::bench::run_tool(argc, argv, uroce::bench::usage, uroce::bench::run);
}
