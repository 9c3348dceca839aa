// Takes a command apart, and runs its handler.
#include "verbs/uverbs/call.hpp"

#include "common/invariant.hpp"

namespace uroce::verbs {
namespace {

struct Handler {
  Job (*run)(Call&);
  const char* creates = nullptr;
  bool outlasts_device = false;  // A program needs it to drain its queues and clean up.
};

constexpr uint32_t extended = IB_USER_VERBS_CMD_FLAG_EXTENDED;

const std::map<uint32_t, Handler> handlers{
    {IB_USER_VERBS_CMD_GET_CONTEXT, {get_context}},
    {IB_USER_VERBS_CMD_QUERY_DEVICE, {query_device}},
    {IB_USER_VERBS_CMD_QUERY_DEVICE | extended, {query_device}},
    {IB_USER_VERBS_CMD_QUERY_PORT, {query_port}},
    {protocol::ReportRefusal::command, {report_refusal}},
    {IB_USER_VERBS_CMD_ALLOC_PD, {alloc_pd, "pd"}},
    {IB_USER_VERBS_CMD_DEALLOC_PD, {.run = dealloc_pd, .outlasts_device = true}},
    {protocol::AllocParentDomain::command, {alloc_parent_domain, "pd"}},
    {protocol::AllocTd::command, {alloc_td}},
    {protocol::DeallocTd::command, {.run = dealloc_td, .outlasts_device = true}},
    {IB_USER_VERBS_CMD_REG_MR, {reg_mr, "mr"}},
    {IB_USER_VERBS_CMD_REREG_MR, {rereg_mr}},
    {protocol::AllocNullMr::command, {alloc_null_mr, "mr"}},
    {IB_USER_VERBS_CMD_DEREG_MR, {.run = dereg_mr, .outlasts_device = true}},
    {protocol::AlterPages::command, {.run = alter_pages, .outlasts_device = true}},
    {protocol::Advise::command, {advise_mr}},
    {protocol::FinishErrand::command, {.run = finish_errand, .outlasts_device = true}},
    {IB_USER_VERBS_CMD_ALLOC_MW, {alloc_mw, "mw"}},
    {IB_USER_VERBS_CMD_DEALLOC_MW, {.run = dealloc_mw, .outlasts_device = true}},
    {IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, {create_comp_channel, "channel"}},
    {IB_USER_VERBS_CMD_CREATE_CQ, {create_cq, "cq"}},
    {IB_USER_VERBS_CMD_CREATE_CQ | extended, {create_cq, "cq"}},
    {protocol::StampCq::command, {stamp_cq}},
    {IB_USER_VERBS_CMD_RESIZE_CQ, {resize_cq}},
    {IB_USER_VERBS_CMD_REQ_NOTIFY_CQ, {.run = req_notify_cq, .outlasts_device = true}},
    {IB_USER_VERBS_CMD_DESTROY_CQ, {.run = destroy_cq, .outlasts_device = true}},
    {IB_USER_VERBS_CMD_CREATE_SRQ, {create_srq, "srq"}},
    {IB_USER_VERBS_CMD_CREATE_XSRQ, {create_xsrq, "srq"}},
    {IB_USER_VERBS_CMD_MODIFY_SRQ, {modify_srq}},
    {IB_USER_VERBS_CMD_QUERY_SRQ, {query_srq}},
    {IB_USER_VERBS_CMD_DESTROY_SRQ, {.run = destroy_srq, .outlasts_device = true}},
    {IB_USER_VERBS_CMD_CREATE_QP, {create_qp, "qp"}},
    {IB_USER_VERBS_CMD_CREATE_QP | extended, {create_qp, "qp"}},
    {IB_USER_VERBS_CMD_MODIFY_QP, {modify_qp}},
    {protocol::LimitRate::command, {limit_rate}},
    {protocol::OrderWrites::command, {order_writes}},
    {IB_USER_VERBS_CMD_QUERY_QP, {query_qp}},
    {IB_USER_VERBS_CMD_DESTROY_QP, {.run = destroy_qp, .outlasts_device = true}},
    {IB_USER_VERBS_CMD_POST_SEND, {.run = post_send, .outlasts_device = true}},
    {IB_USER_VERBS_CMD_OPEN_XRCD, {open_xrcd}},
    {IB_USER_VERBS_CMD_CLOSE_XRCD, {.run = close_xrcd, .outlasts_device = true}},
    {protocol::JoinXrcDomain::command, {join_xrc_domain}},
    {protocol::GetSrqNumber::command, {get_srq_number}},
    {IB_USER_VERBS_CMD_OPEN_QP, {open_qp, "qp"}},
    {IB_USER_VERBS_CMD_CREATE_AH, {create_ah, "ah"}},
    {IB_USER_VERBS_CMD_DESTROY_AH, {.run = destroy_ah, .outlasts_device = true}},
    {IB_USER_VERBS_CMD_ATTACH_MCAST, {attach_mcast}},
    {IB_USER_VERBS_CMD_DETACH_MCAST, {.run = detach_mcast, .outlasts_device = true}},
};

}  // namespace

void Context::command(Bytes request, std::function<void(Reply)> done, Fd attached) {
  constexpr size_t largest_response = 1024;
  const bool has_header = request.size() >= sizeof(ib_uverbs_cmd_hdr);
  const auto header = has_header ? load<ib_uverbs_cmd_hdr>(request.data()) : ib_uverbs_cmd_hdr{};
  const bool is_extended = (header.command & extended) != 0;
  const size_t header_bytes = sizeof header + (is_extended ? sizeof(ib_uverbs_ex_cmd_hdr) : 0);
  if (request.size() < header_bytes + sizeof(protocol::Note)) return done({EINVAL});

  const Bytes body =
      request.subspan(header_bytes, request.size() - header_bytes - sizeof(protocol::Note));
  const auto core_bytes =
      is_extended ? std::optional(std::min(size_t{header.out_words} * 8, largest_response))
                  : std::nullopt;
  const auto call = std::make_shared<Call>(
      *this, body, load<protocol::Note>(body.data() + body.size()), core_bytes, std::move(done));
  call->attached = std::move(attached);
  const auto handler = handlers.find(header.command);
  if (handler == handlers.end()) {
    call->refuse(
        std::make_exception_ptr(Refused::unsupported("The uverbs command", header.command)));
  } else if (disassociated_ && !handler->second.outlasts_device) {
    call->reply.error = EIO;
  } else if (handler->second.creates != nullptr &&
             host.fails_allocation(owner, handler->second.creates)) {
    call->reply.error = ENOMEM;
  } else {
    handler->second.run(*call);
  }
}

void Call::refuse(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Refused& refused) {
    reply = {refused.error};
    if (refused.refusal)
      context.host.report(
          {.refusal = *refused.refusal, .answer = Answer::error_code, .owner = context.owner});
  } catch (const std::system_error& failure) {
    reply = {failure.code().value()};
  } catch (const std::bad_alloc&) {
    reply = {ENOMEM};
  } catch (const std::exception& failure) {
    reply = {.error = EIO, .failure = failure.what()};
  }
}

void Call::run_on_lcore(std::function<void(transport::Engine&)> work,
                        std::coroutine_handle<> handler) {
  context.host.on_lcore(
      context,
      [this, work = std::move(work)](transport::Engine& engine) {
        try {
          work(engine);
        } catch (const BrokenInvariant&) {
          throw;  // No client can go on with that engine.
        } catch (const std::exception&) {
          lcore_failure_ = std::current_exception();
        }
      },
      handler);
}

void Call::Move::await_suspend(std::coroutine_handle<> handler) {
  context.host.move_to_xrc_lcore(context, [this, handler](int failure) {
    error = failure;
    handler.resume();
  });
}

void Call::Move::await_resume() const {
  if (error != 0) throw std::runtime_error("an lcore cannot take the context over");
}

// Whatever its kind, it is no answer to the command.
void Call::throw_lcore_failure() const {
  try {
    if (lcore_failure_) std::rethrow_exception(lcore_failure_);
  } catch (const std::exception& failure) {
    throw std::runtime_error(failure.what());
  }
}

}  // namespace uroce::verbs
