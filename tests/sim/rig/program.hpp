// A program's side of a device: its memory, its keys and its QPs.
#pragma once

#include <deque>

#include "tests/sim/rig/queues.hpp"
#include "transport/engine.hpp"

namespace uroce::rig {

constexpr Access all_rights = rights::local_write | rights::remote | rights::bind;

class Program {
 public:
  Program(unsigned host_number, size_t memory_bytes) : number(host_number), memory(memory_bytes) {}
  virtual ~Program() = default;

  // Registers memory under its own address. With no `space`, it is this host's `memory`.
  mr::Region& add_region(uint64_t address, uint64_t length, Access access = all_rights,
                         mr::Memory* space = nullptr);
  mr::MemoryWindow& add_window(mr::MemoryWindow::Type type);
  Qp& add_qp(const QpOptions& options = {});

  // Modify QP, with the attributes that each step needs, from RESET up to `state`.
  void bring_up(Qp& qp, const qp::Attributes& attributes, const wire::Path& path,
                QpState state = QpState::rts);
  // One step of Modify QP, which must be allowed.
  void move(Qp& qp, QpState state, uint32_t mask = 0, const qp::Attributes& attributes = {},
            const wire::Path& path = {});
  uint64_t post(Qp& qp, const Wr& wr);
  void resume(mr::Errand& errand, int error) { engine_for(errand.qpn).resume(errand, error); }
  void destroy(Qp& qp) { engine_for(qp.qpn()).remove(qp.endpoint); }

  const unsigned number;
  FakeMemory memory;
  mr::KeyTable keys;
  transport::AddressBook addresses;

 private:
  // The engine that has this QP, for a verb or a doorbell.
  virtual transport::Engine& engine_for(Qpn qpn) = 0;
  Rkey new_key() { return Rkey{(number << 16 | ++keys_made_) << 8}; }

  uint32_t keys_made_ = 0;
  std::deque<mr::Region> regions_;
  std::deque<mr::MemoryWindow> windows_;
  std::deque<Qp> qps_;
};

// Throws std::logic_error if there is a refusal.
void insist(const Objection& refusal, const char* what);

}  // namespace uroce::rig
