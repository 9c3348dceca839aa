// One DPDK port and one lcore, set up exactly as the daemon sets up its own.
#pragma once

#include "bench/native/tool.hpp"
#include "dpdk/eal.hpp"
#include "dpdk/port.hpp"

namespace uroce::bench {

class Station {
 public:
  // Takes the port from --iface or --vdev. With --pin, the lcore gets the last allowed CPU.
  explicit Station(const Arguments& arguments, std::optional<Mac> mac = {});

  // Runs `body` on the lcore, and passes on what it throws.
  void run(const std::function<void()>& body);
  void wait_for_link();

  dpdk::Pool& pool() { return pool_; }
  nic::Wire& wire() { return wire_; }

 private:
  dpdk::PortOptions options_;
  dpdk::Eal eal_;
  dpdk::Pool pool_;
  std::unique_ptr<dpdk::Port> port_;
  nic::Wire& wire_;
};

}  // namespace uroce::bench
