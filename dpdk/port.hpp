// An Ethernet port, started, and its queues. A process may have several, of any kinds. All are
// opened before the lcores start, and destroyed together once those have stopped: after the first
// has gone, the others may no longer hear of their links.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dpdk/pool.hpp"
#include "dpdk/port_options.hpp"
#include "dpdk/sleeper.hpp"
#include "nic/wire.hpp"
#include "transport/wire/crc.hpp"

namespace uroce::dpdk {

// A port's RX and TX queue of one number. One lcore uses it, always with the same Sleeper.
class Queue : public nic::Wire {
 public:
  // Whether a frame that arrives will end the lcore's sleep.
  enum class Waking {
    never,  // So the lcore may only nap.
    by_itself,
    after_another_pass,  // Only if it arrives from now on, so the lcore must poll once more.
  };

  // An idle lcore calls these around each sleep, even one that it then does not take.
  virtual Waking begin_sleep(Sleeper& /*sleeper*/) { return Waking::never; }
  virtual void end_sleep() {}
  // False if begin_sleep() is expected to say `never`.
  virtual bool can_wake() const { return false; }
};

struct LinkStatus {
  bool up = false;
  uint32_t speed_mbps = 0;  // 0 if unknown.
};

// For the control thread.
class Port {
 public:
  static constexpr unsigned descriptors = 512;  // For each direction of each queue.
  // What is left of a page after the headroom of DPDK and XDP, and the Ethernet and VLAN headers.
  static constexpr uint32_t xdp_mtu = 3498;

  Port() = default;
  Port(const Port&) = delete;
  virtual ~Port() = default;

  virtual const std::string& driver() const = 0;
  virtual unsigned queues() const = 0;
  virtual Queue& queue(unsigned index) = 0;
  virtual Mac mac() const = 0;
  virtual uint32_t mtu() const = 0;
  // What the NIC was asked for and cannot do, each to follow its name in a sentence.
  virtual const std::vector<std::string>& shortfalls() const = 0;
  // The second end of a --link also connects again here, once a first end is back.
  virtual LinkStatus link() = 0;
  // Frames lost for want of room since the last call.
  virtual uint64_t take_missed() = 0;
  // The address of a device that is given none.
  virtual std::optional<Cidr> default_address() const { return std::nullopt; }
  // The bytes that its socket holds, if it has one that bounds what a peer may send at once.
  virtual std::optional<uint32_t> socket_buffer() const { return std::nullopt; }
  // It is -1 if unknown.
  virtual int numa_node() const { return -1; }
};

// Throws std::invalid_argument if the options are at fault, and else std::runtime_error.
std::unique_ptr<Port> open_port(const PortOptions& options, Pool& pool,
                                const wire::CrcWay& crc = wire::fastest_crc());

}  // namespace uroce::dpdk
