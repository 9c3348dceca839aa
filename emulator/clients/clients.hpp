// The verbs programs that use one device: their contexts, and their quotas.
#pragma once

#include <list>

#include "emulator/faults/faults.hpp"
#include "emulator/runtime/descriptors.hpp"
#include "verbs/uverbs/context.hpp"

namespace uroce::emulator {

class Clients final : public verbs::Host {
 public:
  static constexpr size_t contexts_per_user = 1024;
  static constexpr size_t qps_per_user = 1U << 18;

  // A context, as an lcore polls it.
  struct Open final : WorkSource {
    Open(Clients& clients, const Owner& owner, unsigned lcore, std::unique_ptr<mr::Memory> memory);
    bool poll() override { return context.poll(*home); }
    const transport::Engine& engine() const override { return *home; }
    uint64_t latest_ticket() const override { return context.latest_ticket; }
    void set_asleep(bool asleep) override {
      context.arena.page().lcore_asleep.store(asleep ? 1 : 0, std::memory_order_relaxed);
    }
    int wake_fd() const override { return wake.get(); }

    Descriptors::Lease descriptors;
    verbs::Context context;
    transport::Engine* home;
    Fd wake;
    std::string command;     // The process's command line.
    uint32_t number;         // The lowest from 1 on that no other context had.
    bool is_moving = false;  // No lcore has it, or the wrong one.
    bool is_closing = false;
    bool is_cut_off = false;  // Its device was removed.
  };
  using Handle = std::list<Open>::iterator;

  Clients(EventLoop& loop, Descriptors& descriptors, NicHost& host, Faults& faults);

  // Throws verbs::Refused or std::system_error. No lcore polls it until settle_in().
  Handle open(const Owner& owner, std::unique_ptr<mr::Memory> memory);
  // Gives the context, with any QPs, to its lcore. `done` gets 0 or an errno.
  void settle_in(Open& open, const std::function<void(int)>& done);
  void close(Handle open, const Callback& closed);
  const std::list<Open>& contexts() const { return contexts_; }
  bool is_running() const { return host_.lcores().is_running(); }

  void on_guid_change() { port_.guid = host_.guid(); }
  void on_port_change(const nic::PortState& before);
  // The contexts that are open lose the device for good.
  void on_removal();

  const verbs::PortInfo& port() const override { return port_; }
  void report(const Incident& incident) override { host_.report(incident); }
  void on_lcore(const verbs::Context& context, std::function<void(transport::Engine&)> work,
                std::function<void()> done) override;
  void move_to_xrc_lcore(verbs::Context& context, std::function<void(int)> done) override;
  verbs::XrcDomains& xrc_domains() override { return xrc_domains_; }
  void resolve(const Ip& source, const Ip& destination, const Owner& owner,
               std::function<void(int, const wire::Path&)> done) override {
    host_.resolve(source, destination, owner, std::move(done));
  }
  std::shared_ptr<void> watch(int fd, const Owner& owner, std::function<void()> closed) override;
  std::shared_ptr<void> lease_descriptor(const Owner& owner) override {
    return descriptors_.take(owner.uid, 1);
  }
  std::shared_ptr<void> join(const Ip& group) override { return host_.join(group); }
  bool fails_allocation(const Owner& owner, std::string_view object) override {
    return faults_.fails_allocation(host_, owner, object);
  }
  Objection claim_qpn(unsigned lcore, const Owner& owner, Qpn& qpn) override;
  void release_qpn(Qpn qpn, const Owner& owner) override;

 private:
  uint32_t free_number() const;
  // Each device starts at another lcore.
  unsigned first_lcore() const { return host_.number() % host_.lcores().size(); }
  void arrive(Open& open, const std::function<void(int)>& done);
  void cut_off(verbs::Context& context);

  EventLoop& loop_;
  Descriptors& descriptors_;
  NicHost& host_;
  Faults& faults_;
  verbs::PortInfo port_;
  std::list<Open> contexts_;
  std::map<const verbs::Context*, Open*> by_context_;
  verbs::XrcDomains xrc_domains_;
  std::map<uint32_t, size_t> qps_by_user_;
};

}  // namespace uroce::emulator
