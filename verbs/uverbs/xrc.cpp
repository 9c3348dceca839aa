// XRC's commands: domains, their SRQs, and their receiving QPs.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "verbs/uverbs/call.hpp"

namespace uroce::verbs {
namespace {

using transport::Engine;

// A file stands for its domain, so whoever can open the file may join.
std::shared_ptr<XrcDomain> domain_of(Call& call, const ib_uverbs_open_xrcd& request) {
  if (request.fd == UINT32_MAX) return std::make_shared<XrcDomain>();
  const int fd = call.attached.get();
  struct statx status {};
  if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &status) != 0 ||
      (fcntl(fd, F_GETFL) & O_PATH) != 0) {
    throw Refused::invalid("ibv_open_xrcd: fd", request.fd, EBADF);
  }
  Host& host = call.context.host;
  const XrcDomains::FileId id{makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino};
  if (auto domain = host.xrc_domains().find(id)) {
    require((request.oflags & O_EXCL) == 0,
            "ibv_open_xrcd: the file has a domain, and with O_EXCL oflags", request.oflags);
    return domain;
  }
  if ((request.oflags & O_CREAT) == 0) {
    throw Refused::invalid("ibv_open_xrcd: the file has no domain, and without O_CREAT oflags",
                           request.oflags, EAGAIN);
  }
  auto domain = std::make_shared<XrcDomain>();
  domain->descriptor_lease = host.lease_descriptor(call.context.owner);
  // The program's own descriptor would keep its locks on the file alive.
  domain->file = Fd(open(("/proc/self/fd/" + std::to_string(fd)).c_str(), O_PATH | O_CLOEXEC),
                    "cannot hold an XRC domain's file");
  host.xrc_domains().add(id, domain);
  return domain;
}

std::unique_ptr<Qp> handle_for(Context& context, uint32_t handle, uint64_t user_handle, Xrcd& xrcd,
                               const std::shared_ptr<XrcTarget>& target) {
  auto qp = std::make_unique<Qp>(context.async_events, user_handle,
                                 context.arena.page().qps[handle], Qp::Uses{.xrcd = &xrcd});
  qp->target = target;
  qp->endpoint = {target, &target->endpoint};
  qp->slot.state = QpState::reset;
  return qp;
}

void respond_with_target(Call& call, uint32_t handle, const XrcTarget& target) {
  ib_uverbs_create_qp_resp response{};
  response.qp_handle = handle;
  response.qpn = raw(target.endpoint.qp.qpn);
  call.respond(response);
}

}  // namespace

Job open_xrcd(Call& call) {
  Context& context = call.context;
  const uint32_t handle = context.xrcds.next();
  auto xrcd = std::make_unique<Xrcd>();
  xrcd->domain = domain_of(call, call.request<ib_uverbs_open_xrcd>());
  co_await call.on_xrc_lcore();
  context.xrcds.add(std::move(xrcd));
  call.respond(handle);
}

Job close_xrcd(Call& call) {
  const auto handle = call.request<uint32_t>();
  const uint32_t users = call.context.xrcds.doomed(handle, "ibv_close_xrcd: the handle").users;
  if (users != 0) throw Refused::busy("ibv_close_xrcd: the XRC domain", users);
  call.context.xrcds.erase(handle);
  co_return;
}

Job join_xrc_domain(Call& call) {
  Context& context = call.context;
  const auto& request = call.request<protocol::JoinXrcDomain>();
  Srq& srq = context.srqs.at(request.srq, "ibv_create_srq_ex: the handle");
  Xrcd& xrcd = context.xrcds.at(request.xrcd, "ibv_create_srq_ex: xrcd");
  Cq& cq = context.cqs.at(request.cq, "ibv_create_srq_ex: cq");
  require(!srq.xrc && srq.users == 0, "ibv_create_srq_ex: the SRQ is in use, and its handle",
          request.srq);
  srq.xrc.emplace(xrcd, cq);
  uint32_t number = context.host.xrc_domains().next_srq_number();
  co_await call.on_lcore([&](Engine&) {
    number = xrcd.domain->add({&srq.queue, &cq.queue, &context.keys}, number);
  });
  srq.xrc->number = number;
}

Job get_srq_number(Call& call) {
  const uint32_t handle = call.request<protocol::GetSrqNumber>().srq;
  const Srq& srq = call.context.srqs.at(handle, "ibv_get_srq_num: the handle");
  require(srq.xrc.has_value(), "ibv_get_srq_num: only an XRC SRQ has a number, and srq_type", 0);
  call.respond(srq.xrc->number);
  co_return;
}

Job create_xrc_target(Call& call) {
  Context& context = call.context;
  const auto& request = call.plain_request<ib_uverbs_create_qp>();
  Xrcd& xrcd = context.xrcds.at(request.pd_handle, "ibv_create_qp_ex: xrcd");
  const uint32_t handle = context.qps.next();
  const auto target = std::make_shared<XrcTarget>(xrcd.domain, context.owner);
  auto made = handle_for(context, handle, request.user_handle, xrcd, target);
  if (const auto refusal =
          context.host.claim_qpn(context.lcore, context.owner, target->endpoint.qp.qpn))
    throw Refused(ENOMEM, refusal);
  Qp& qp = context.qps.add(std::move(made));
  respond_with_target(call, handle, *target);
  co_await call.on_lcore([&](Engine& engine) { context.enter(handle, qp, engine); });
}

// The QP's last holder may go between the two visits to the lcore.
Job open_qp(Call& call) {
  Context& context = call.context;
  const auto& request = call.request<ib_uverbs_open_qp>();
  Xrcd& xrcd = context.xrcds.at(request.pd_handle, "ibv_open_qp: xrcd");
  require(QpType{request.qp_type} == QpType::xrc_receive, "ibv_open_qp: qp_type", request.qp_type);
  const uint32_t handle = context.qps.next();
  const auto find = [&]() -> XrcTarget* {
    const auto found = xrcd.domain->targets.find(Qpn{request.qpn});
    return found != xrcd.domain->targets.end() ? found->second : nullptr;
  };
  std::shared_ptr<XrcTarget> target;
  co_await call.on_lcore([&](Engine&) {
    if (XrcTarget* found = find()) target = found->shared_from_this();
  });
  bool is_held = false;
  if (target) {
    Qp& qp = context.qps.add(handle_for(context, handle, request.user_handle, xrcd, target));
    co_await call.on_lcore([&](Engine& engine) {
      is_held = find() == target.get();
      if (is_held) context.enter(handle, qp, engine);
    });
    if (!is_held) context.qps.erase(handle);
  }
  require(is_held, "ibv_open_qp: the domain has no such XRC_RECV QP, and qp_num", request.qpn);
  respond_with_target(call, handle, *target);
}

}  // namespace uroce::verbs
