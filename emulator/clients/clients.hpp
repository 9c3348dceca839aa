// The verbs programs that use the device: their contexts, their quotas, and the tree by which
// they find it.
#pragma once

#include <list>

#include "emulator/diagnostics/journal.hpp"
#include "emulator/faults/faults.hpp"
#include "emulator/net/neighbours.hpp"
#include "emulator/server/server.hpp"
#include "verbs/sysfs_tree.hpp"
#include "verbs/uverbs/context.hpp"

namespace uroce::emulator {

// Who sent an open_context or open_channel request. Throws if it is not one of this version.
std::pair<Owner, protocol::Open> read_open_request(const Message& request, const Credentials& peer);

class Clients final : public verbs::Host {
 public:
  static constexpr size_t contexts_per_user = 1024;
  static constexpr size_t qps_per_user = 1U << 18;

  // A context, as an lcore polls it.
  struct Open final : WorkSource {
    Open(Clients& clients, const Owner& owner, unsigned lcore, std::unique_ptr<mr::Memory> memory);

    bool poll(transport::Engine& engine) override { return context.poll(engine); }
    void set_asleep(bool asleep) override {
      context.arena.page().lcore_asleep.store(asleep ? 1 : 0, std::memory_order_relaxed);
    }
    int wake_fd() const override { return wake.get(); }

    Descriptors::Lease descriptors;
    verbs::Context context;
    Fd wake;
    std::string command;  // The process's command line.
    uint32_t number;      // The lowest from 1 on that no other context had.
  };

  Clients(EventLoop& loop, Descriptors& descriptors, Lcores& lcores, Interface& interface,
          Neighbours& neighbours, Journal& journal, Faults& faults, const std::string& device,
          const std::string& socket);

  std::unique_ptr<Session> context_session(const Credentials& peer);
  void on_port_change(const PortState& before);

  const std::filesystem::path& sysfs_root() const { return tree_.root(); }
  const verbs::SysfsTree& sysfs() const { return tree_; }
  const std::list<Open>& contexts() const { return contexts_; }

  const verbs::PortInfo& port() const override { return port_; }
  void report(const Incident& incident) override { journal_.report(incident); }
  void on_lcore(unsigned lcore, std::function<void(transport::Engine&)> work,
                std::function<void()> done) override;
  void resolve(const Ip& source, const Ip& destination, const Owner& owner,
               std::function<void(int, const wire::Path&)> done) override;
  std::shared_ptr<void> watch(int fd, const Owner& owner, std::function<void()> closed) override;
  std::shared_ptr<void> join(const Ip& group) override { return interface_.join(group); }
  bool fails_allocation(const Owner& owner, std::string_view object) override {
    return faults_.fails_allocation(owner, object);
  }
  Verdict claim_qpn(unsigned lcore, const Owner& owner, Qpn& qpn) override;
  void release_qpn(Qpn qpn, const Owner& owner) override;

 private:
  class ContextSession;
  using Handle = std::list<Open>::iterator;

  Handle open(const Owner& owner, std::unique_ptr<mr::Memory> memory);
  uint32_t free_number() const;
  void close(Handle open, const Callback& closed);

  EventLoop& loop_;
  Descriptors& descriptors_;
  Lcores& lcores_;
  Interface& interface_;
  Neighbours& neighbours_;
  Journal& journal_;
  Faults& faults_;
  verbs::PortInfo port_;
  verbs::SysfsTree tree_;
  std::list<Open> contexts_;
  std::map<uint32_t, size_t> qps_by_user_;
};

}  // namespace uroce::emulator
