// A port in memory that is shared with another DPDK program. Its peer decides how many queues
// there are, so it has one.
#pragma once

#include "dpdk/ethdev.hpp"
#include "dpdk/memif_gate.hpp"

namespace uroce::dpdk {

// For a port whose buffers hold any frame.
class MemifQueue : public EthdevQueue {
 public:
  explicit MemifQueue(MemifGate& gate) : EthdevQueue(gate.port(), 0), gate_(gate) {}

  size_t receive(std::span<nic::Frame> frames) override;
  size_t transmit(std::span<const nic::Frame> frames) override;

 private:
  MemifGate& gate_;
};

class MemifPort : public EthdevPort {
 public:
  MemifPort(const PortOptions& options, Pool& pool);
  ~MemifPort() override;

 protected:
  // Sets the device `id` up, but neither starts it nor gives it a Queue.
  MemifPort(const PortOptions& options, Pool& pool, uint16_t id);

  MemifGate gate_{id_};
};

}  // namespace uroce::dpdk
