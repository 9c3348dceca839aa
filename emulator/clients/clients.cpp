#include "emulator/clients/clients.hpp"

#include <fcntl.h>

#include "common/values.hpp"

namespace uroce::emulator {
namespace {

verbs::PortInfo port_info(const NicHost& host) {
  const nic::PortState& state = host.state();
  verbs::PortInfo info{host.guid(), state.up, state.rdma_mtu(), state.speed_mbps};
  info.pkey = state.pkey;
  info.link_mtu = state.link_mtu;
  for (const nic::PortAddress& address : state.gids)
    info.gids.push_back({address.cidr.ip, address.interface});
  return info;
}

std::string command_of(uint32_t pid) {
  const Fd file(open(("/proc/" + std::to_string(pid) + "/cmdline").c_str(), O_RDONLY | O_CLOEXEC));
  std::string text(256, '\0');
  text.resize(
      static_cast<size_t>(std::max<ssize_t>(read(file.get(), text.data(), text.size()), 0)));
  std::ranges::replace(text, '\0', ' ');
  return trimmed(text);
}

}  // namespace

Clients::Open::Open(Clients& clients, const Owner& owner, unsigned lcore,
                    std::unique_ptr<mr::Memory> memory)
    // The arena, the eventfd, the client's memory and both ends of the event pipe.
    : descriptors(clients.descriptors_.take(owner.uid, 5)),
      context(clients, owner, lcore, std::move(memory)),
      home(&clients.host_.nic().pipeline(lcore).engine()),
      wake(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot create an eventfd"),
      command(command_of(owner.pid)),
      number(clients.free_number()) {}

Clients::Clients(EventLoop& loop, Descriptors& descriptors, NicHost& host, Faults& faults)
    : loop_(loop),
      descriptors_(descriptors),
      host_(host),
      faults_(faults),
      port_(port_info(host)) {}

Clients::Handle Clients::open(const Owner& owner, std::unique_ptr<mr::Memory> memory) {
  // A program asks about the port first, and the link may just have come up.
  host_.interface().refresh();
  const unsigned lcores = host_.lcores().size();
  const unsigned first = first_lcore();
  std::vector<size_t> load(lcores);
  size_t own = 0;
  for (const Open& other : contexts_) {
    ++load[(other.context.lcore + lcores - first) % lcores];
    own += other.context.owner.uid == owner.uid ? 1 : 0;
  }
  if (own == contexts_per_user)
    throw verbs::Refused::quota(contexts_per_user, "open contexts for one user");
  const auto least = static_cast<unsigned>(std::ranges::min_element(load) - load.begin());
  std::list<Open> made;
  Open& open = made.emplace_back(*this, owner, (first + least) % lcores, std::move(memory));
  by_context_[&open.context] = &open;
  contexts_.splice(contexts_.end(), made);
  return std::prev(contexts_.end());
}

void Clients::settle_in(Open& open, const std::function<void(int)>& done) {
  const auto error = std::make_shared<int>(0);
  host_.lcores().post(open.context.lcore, {[&open, error](Lcore& on) {
                                             try {
                                               open.context.take_over(*open.home);
                                               on.add(open);
                                             } catch (const std::exception&) {
                                               *error = ENOMEM;
                                             }
                                           },
                                           [done, error] { done(*error); }});
}

uint32_t Clients::free_number() const {
  std::vector<bool> taken(contexts_.size() + 2);
  for (const Open& open : contexts_) {
    if (open.number < taken.size()) taken[open.number] = true;
  }
  return static_cast<uint32_t>(std::find(taken.begin() + 1, taken.end(), false) - taken.begin());
}

void Clients::close(Handle open, const Callback& closed) {
  open->is_closing = true;
  host_.lcores().post(open->context.lcore, {[source = &*open](Lcore& on) {
                                              on.remove(*source);
                                              source->context.withdraw(*source->home);
                                            },
                                            [this, open, closed] {
                                              open->context.release_qpns();
                                              by_context_.erase(&open->context);
                                              contexts_.erase(open);
                                              closed();
                                            },
                                            &*open});
}

void Clients::on_port_change(const nic::PortState& before) {
  const nic::PortState& state = host_.state();
  port_ = port_info(host_);
  const auto ip = [](const nic::PortAddress& address) { return address.cidr.ip; };
  const bool same_gids = std::ranges::equal(state.gids, before.gids, {}, ip, ip);
  // Verbs has no event for the MTU. After PORT_ACTIVE, programs query the port again.
  const bool port_changed =
      state.up != before.up || (state.up && state.rdma_mtu() != before.rdma_mtu());
  for (const Open& open : contexts_) {
    if (open.is_cut_off) continue;
    if (port_changed)
      open.context.post_port_event(state.up ? AsyncEvent::port_active : AsyncEvent::port_error);
    if (!same_gids) open.context.post_port_event(AsyncEvent::gid_change);
  }
}

// A close that comes later ends after these tasks, so their context is still there.
void Clients::on_removal() {
  xrc_domains().forget_files();
  for (Open& open : contexts_) {
    if (open.is_closing || std::exchange(open.is_cut_off, true)) continue;
    if (!open.is_moving) cut_off(open.context);
  }
}

void Clients::cut_off(verbs::Context& context) {
  host_.on_lcore(
      context.lcore, [&context](transport::Engine& engine) { context.fail_qps(engine); },
      [&context] { context.disassociate(); });
}

// Frames for its QPs are dropped while neither lcore has them.
void Clients::move_to_xrc_lcore(verbs::Context& context, std::function<void(int)> done) {
  Open& open = *by_context_.at(&context);
  if (context.lcore == first_lcore()) return loop_.defer([done] { done(0); });
  const bool was_cut_off = open.is_cut_off;
  open.is_moving = true;
  host_.lcores().post(context.lcore, {[&open](Lcore& on) {
                                        on.remove(open);
                                        open.context.hand_over(*open.home);
                                      },
                                      [this, &open, was_cut_off, done] {
                                        arrive(open, done);
                                        if (open.is_cut_off && !was_cut_off) cut_off(open.context);
                                      },
                                      &open});
}

void Clients::arrive(Open& open, const std::function<void(int)>& done) {
  verbs::Context& context = open.context;
  context.lcore = first_lcore();
  open.home = &host_.nic().pipeline(context.lcore).engine();
  open.is_moving = false;
  context.qps.each([&](const verbs::Qp& qp) {
    host_.nic().directory().claim(qp.endpoint->qp.qpn, context.lcore);
  });
  settle_in(open, done);
}

void Clients::on_lcore(const verbs::Context& context, std::function<void(transport::Engine&)> work,
                       std::function<void()> done) {
  host_.on_lcore(context.lcore, std::move(work), std::move(done), by_context_.at(&context));
}

std::shared_ptr<void> Clients::watch(int fd, const Owner& owner, std::function<void()> closed) {
  const auto watch = std::make_shared<std::pair<Descriptors::Lease, Waiter>>(
      std::piecewise_construct, std::tuple(descriptors_.take(owner.uid, 1)), std::tie(loop_, fd));
  watch->second.when_broken(std::move(closed));
  return watch;
}

Objection Clients::claim_qpn(unsigned lcore, const Owner& owner, Qpn& qpn) {
  size_t& count = qps_by_user_[owner.uid];
  const auto claimed =
      count < qps_per_user ? host_.nic().directory().claim_any(lcore) : std::nullopt;
  if (!claimed)
    return Refusal{
        .reason = Reason::quota_reached, .expected = qps_per_user, .field = "QPs for one user"};
  ++count;
  qpn = *claimed;
  return std::nullopt;
}

void Clients::release_qpn(Qpn qpn, const Owner& owner) {
  --qps_by_user_[owner.uid];
  host_.nic().directory().release(qpn);
}

}  // namespace uroce::emulator
