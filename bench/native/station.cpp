#include "bench/native/station.hpp"

#include <future>
#include <thread>

namespace uroce::bench {
namespace {

constexpr unsigned buffers = 2047;

dpdk::PortOptions port_options(const Arguments& arguments, std::optional<Mac> mac) {
  const bool iface = arguments.has("--iface");
  if (iface == arguments.has("--vdev")) throw std::invalid_argument("give --iface or --vdev");
  return {.kind = iface ? dpdk::PortKind::iface : dpdk::PortKind::vdev,
          .name = arguments.text(iface ? "--iface" : "--vdev"),
          .mac = mac};
}

}  // namespace

Station::Station(const Arguments& arguments, std::optional<Mac> mac)
    : options_(port_options(arguments, mac)),
      eal_({.pin = arguments.has("--pin"), .megabytes = dpdk::Pool::megabytes_for(buffers)}),
      pool_(buffers),
      port_(dpdk::open_port(options_, pool_)),
      wire_(port_->queue(0)) {}

void Station::run(const std::function<void()>& body) {
  std::packaged_task<void()> task(body);
  std::future<void> result = task.get_future();
  eal_.launch([&](unsigned) { task(); });
  result.wait();  // Joining spins, and would take a share of the two cores from what is measured.
  eal_.join();
  result.get();
}

void Station::wait_for_link() {
  for (const Stopwatch waited; !port_->link().up;) {
    if (waited.seconds() > 10)
      throw std::runtime_error("the link of " + options_.name + " is down");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace uroce::bench
