// The baseline: what a port can do when nothing looks at the frames.
#include <sys/time.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <thread>

#include "bench/native/station.hpp"
#include "common/limits.hpp"
#include "transport/wire/crc.hpp"
#include "transport/wire/icrc.hpp"
#include "transport/wire/inet.hpp"
#include "transport/wire/opcode.hpp"

namespace uroce::bench {
namespace {

constexpr const char* usage = R"(Usage: uroce-echo OPTION...
Sends each frame back with its MACs swapped. Prints "ready", and its counts on SIGTERM.
  --iface NAME       a kernel interface, through af_packet
  --vdev DEVARGS     or a DPDK virtual device
  --pin              keep to the last allowed CPU, as `uroce serve --poll busy` does
  --reply-bytes N    cut or stretch each frame to the length of the responder's answer
  --least-work       also do what no responder can leave out: both ICRCs, and the payload's copy
  --sink             only count frames, and nap while there are none
  --seconds S        stop after this long [600]
)";

using Frames = std::array<nic::Frame, nic::max_burst>;

std::atomic<bool> stopped = false;

// No header is parsed or checked. Frames are untagged IPv4, as the generator's are.
void do_least_work(const nic::Frame& frame, uint32_t reply_bytes, MutableBytes memory) {
  constexpr size_t ip_at = wire::ethernet_bytes;
  constexpr size_t headers = ip_at + wire::ipv4_bytes + wire::udp_bytes + wire::bth_bytes;
  if (frame.length < headers + wire::reth_bytes + wire::icrc_bytes) return;
  store(memory.data(), wire::compute_icrc(frame.bytes().subspan(ip_at)));
  const auto bytes_from = [](size_t start, size_t length) {
    return length - std::min(length, start + wire::icrc_bytes);
  };
  constexpr size_t request_at = headers + wire::reth_bytes;
  constexpr size_t reply_at = headers + wire::aeth_bytes;
  std::memcpy(memory.data(), frame.data + request_at, bytes_from(request_at, frame.length));
  const MutableBytes reply{frame.data + ip_at, reply_bytes - ip_at};
  const Bytes payload = memory.first(bytes_from(reply_at, reply_bytes));
  if (payload.size() > wire::longest_short_crc) return wire::fill_and_seal(reply, payload);
  std::memcpy(frame.data + reply_at, payload.data(), payload.size());
  wire::seal(reply);
}

// A stretched frame carries whatever its buffer held: the port copies it, and nothing else does.
void echo(Station& station, uint32_t reply_bytes, bool least_work) {
  std::vector<uint8_t> memory(limits::frame_bytes);
  Frames frames;
  uint64_t total = 0;
  while (!stopped) {
    auto burst = std::span(frames).first(station.wire().receive(frames));
    total += burst.size();
    // A tighter spin slows the generator, whose CPU may be this one's hyperthread, and so would
    // flatter the responder. An idle lcore, too, does other things between polls.
    if (burst.empty()) {
      for (const Stopwatch idle; idle.seconds() < 200e-9;) {
      }
      continue;
    }
    for (nic::Frame& frame : burst) {
      const auto destination = load<Mac>(frame.data);
      store(frame.data, load<Mac>(frame.data + sizeof(Mac)));
      store(frame.data + sizeof(Mac), destination);
      const uint32_t length = reply_bytes != 0 ? reply_bytes : frame.length;
      if (least_work) do_least_work(frame, length, memory);
      frame.length = length;
    }
    while (!burst.empty() && !stopped) burst = burst.subspan(station.wire().transmit(burst));
    if (!burst.empty()) station.pool().free(burst);
  }
  print_result({{"frames", total}});
}

// A nap leaves a shared core to the sender, and unlike a wake-up costs the sender nothing.
void sink(Station& station) {
  Frames frames;
  uint64_t total = 0;
  Stopwatch since_first;
  double seconds = 0;
  while (!stopped) {
    const auto burst = std::span(frames).first(station.wire().receive(frames));
    if (burst.empty()) {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      continue;
    }
    // Stray ARP and ND frames must not start the clock.
    const auto large = std::ranges::count_if(burst, [](auto& frame) { return frame.length > 256; });
    if (total == 0) since_first = {};
    if (large != 0) seconds = since_first.seconds();
    total += large;
    station.pool().free(burst);
  }
  print_result({{"frames", total}, {"seconds", seconds}});
}

void run(const Arguments& arguments) {
  const auto reply_bytes =
      static_cast<uint32_t>(arguments.number("--reply-bytes", 0, 60, limits::frame_bytes));
  const double seconds = arguments.seconds(600);
  Station station(arguments);
  for (const int signal : {SIGTERM, SIGINT, SIGALRM}) {
    std::signal(signal, [](int) { stopped = true; });
  }
  const auto microseconds = static_cast<long>(seconds * 1e6) + 1;
  const itimerval timer{.it_value = {microseconds / 1000000, microseconds % 1000000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
  std::puts("ready");
  std::fflush(stdout);
  station.run([&] {
    if (arguments.has("--sink")) return sink(station);
    echo(station, reply_bytes, arguments.has("--least-work"));
  });
}

}  // namespace
}  // namespace uroce::bench

int main(int argc, char** argv) {
  return uroce::bench::run_tool(argc, argv, uroce::bench::usage, uroce::bench::run);
}
