// What the shim's hook adds to the allocator.
#include <cstdlib>
#include <optional>
#include <thread>

#include "bench/native/tool.hpp"
#include "bench/native/verbs_device.hpp"

namespace uroce::bench {
namespace {

constexpr const char* usage = R"(Usage: [uroce run --] uroce-heap [OPTION]...
Times malloc and free of a small block, in the main thread and in another, and prints JSON.
  --register     with the device open, and a block of each thread's heap registered
  --seconds S    for each thread [0.5]
)";

// The quickest batch, as the others were interrupted.
double nanoseconds_for_a_pair(const std::optional<VerbsDevice>& device, double seconds) {
  constexpr int batch = 100'000;
  std::vector<uint64_t> words(1024);
  const auto region = device ? device->add_region(words) : Handle<ibv_mr>(nullptr, nullptr);
  double best = seconds;
  for (const Stopwatch all; all.seconds() < seconds;) {
    const Stopwatch one;
    for (int i = 0; i < batch; ++i) {
      void* volatile block = std::malloc(64);
      std::free(block);
    }
    best = std::min(best, one.seconds());
  }
  return best / batch * 1e9;
}

void measure(const Arguments& arguments) {
  std::optional<VerbsDevice> device;
  if (arguments.has("--register")) device.emplace(1);
  const double seconds = arguments.seconds(0.5);
  const double in_main = nanoseconds_for_a_pair(device, seconds);
  double in_thread = 0;
  std::thread([&] { in_thread = nanoseconds_for_a_pair(device, seconds); }).join();
  print_result({{"main_ns", in_main}, {"thread_ns", in_thread}});
}

}  // namespace
}  // namespace uroce::bench

int main(int argc, char** argv) {
  return uroce::bench::run_tool(argc, argv, uroce::bench::usage, uroce::bench::measure);
}
