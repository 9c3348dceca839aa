// One open /dev/infiniband/uverbsN: a client's objects, all on one lcore, and its commands.
#pragma once

#include <random>
#include <unordered_set>

#include "mr/null_memory.hpp"
#include "mr/on_demand_memory.hpp"
#include "verbs/uverbs/host.hpp"
#include "verbs/uverbs/logged_memory.hpp"
#include "verbs/uverbs/objects.hpp"
#include "verbs/uverbs/program_errands.hpp"

namespace uroce::verbs {

struct Reply {
  int error = 0;
  std::vector<uint8_t> bytes{};  // For the command's response pointer.
  std::vector<Fd> fds{};
  // The daemon failed, with this message, and may have left the context half changed. It must end.
  std::optional<std::string> failure{};
};

class Context {
 public:
  Context(Host& daemon, const Owner& client, unsigned home, std::unique_ptr<mr::Memory> reached);

  // `request` is what libibverbs wrote, then a protocol::Note. One command runs at a time, and
  // the context must last until `done` is called. `attached` is a file that the command names.
  void command(Bytes request, std::function<void(Reply)> done, Fd attached = {});

  // On the lcore: passes on the doorbells that were rung, and says whether there were any.
  bool poll(transport::Engine& engine);
  // On the lcore: a QP comes, or goes. leave() sets its `frees_number`.
  void enter(uint32_t handle, Qp& qp, transport::Engine& engine);
  void leave(uint32_t handle, Qp& qp, transport::Engine& engine);
  // On the lcore that the context leaves, and then on its new one.
  void hand_over(transport::Engine& engine);
  void take_over(transport::Engine& engine);
  // On the lcore: after this it touches nothing of the client's.
  void withdraw(transport::Engine& engine);
  // Back on the control thread, after withdraw().
  void release_qpns();
  // The same for one QP, after leave().
  void release_qpn(const Qp& qp);

  // The device is being removed. On the lcore: every QP enters the error state, but for those in
  // RESET, from which there is no such step. None changes its state again.
  void fail_qps(transport::Engine& engine);
  // Back on the control thread, after fail_qps(). The program gets IBV_EVENT_DEVICE_FATAL, its
  // waits for events end, and it can only clean up. That still takes the host and the engine.
  void disassociate();

  void post_port_event(AsyncEvent event) const;

  // A random key whose top 24 bits no other key here has.
  Rkey claim_key();
  void release_key(Rkey key) { key_indexes_.erase(mr::KeyTable::index_of(key)); }

  Host& host;
  const Owner owner;
  unsigned lcore;  // It changes at most once, for XRC.
  const std::unique_ptr<mr::Memory> memory;
  Arena arena;
  Fd async_reader;  // Until GET_CONTEXT hands it over.
  LostEvents lost_events = 0;
  const EventPipe async_events{async_reader, lost_events};

  // These are the lcore's.
  LoggedMemory space{*memory, arena.page().writes};  // Regions reach `memory` through this.
  ProgramErrands errands{arena.page().errands};
  mr::OnDemandMemory on_demand{space, errands};
  mr::NullMemory null_memory;
  mr::KeyTable keys;
  transport::AddressBook addresses;
  std::vector<transport::Endpoint*> endpoints;  // By QP handle.
  uint64_t latest_ticket = 0;                   // Of the doorbells so far.
  size_t altered_runs = 0;                      // In all regions.
  bool has_failed = false;                      // Since fail_qps().

  // Each kind comes after those that it refers to, so that it is destroyed before them.
  std::map<uint64_t, std::shared_ptr<CompletionChannel>> channels;  // By inode.
  Handles<Shared> thread_domains{limits::objects, "thread domains in one context"};
  Handles<Xrcd> xrcds{limits::objects, "XRC domains in one context"};
  Handles<ProtectionDomain> pds{limits::objects, "protection domains in one context"};
  Handles<InDomain<mr::Region>> regions{limits::keys, "regions in one context"};
  Handles<InDomain<mr::MemoryWindow>> windows{limits::keys, "windows in one context"};
  Handles<InDomain<wire::Path>> ahs{limits::objects, "address handles in one context"};
  Handles<Cq> cqs{limits::objects, "CQs in one context"};
  Handles<Srq> srqs{limits::objects, "SRQs in one context"};
  Handles<Qp> qps{limits::objects, "QPs in one context"};
  struct Group {
    uint32_t qps = 0;
    std::shared_ptr<void> membership;
  };
  std::map<Ip, Group> groups;

 private:
  bool disassociated_ = false;
  std::unordered_set<uint32_t> key_indexes_{0};
  std::random_device random_;
};

}  // namespace uroce::verbs
