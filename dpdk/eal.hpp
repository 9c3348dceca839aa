// DPDK's runtime. The calling thread becomes its main lcore, and does no packet work.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace uroce::dpdk {

// True in the portable archive's program, which has those drivers built in and can load no other.
bool has_only_virtual_drivers();

struct EalOptions {
  unsigned lcores = 1;
  bool pin = false;              // Gives each lcore a CPU of its own.
  std::vector<std::string> pci;  // The PCI devices to probe. Any turns hugepages on.
  size_t megabytes = 64;
  std::vector<std::string> extra;  // The user's arguments. They replace ours of the same kind.
  std::function<void(std::string_view)> log;
};

class Eal {
 public:
  explicit Eal(EalOptions options);
  Eal(const Eal&) = delete;
  ~Eal();

  // Runs `body(index)` on each lcore. join() returns once they have all returned.
  void launch(std::function<void(unsigned)> body);
  void join();

 private:
  EalOptions options_;
  std::function<void(unsigned)> body_;
};

}  // namespace uroce::dpdk
