#include "explain/causes.hpp"

namespace uroce::explain {

std::vector<PossibleCause> causes_of(uint8_t syndrome, const Request* request,
                                     const Stream* stream) {
  using enum wire::Operation;
  const auto may_be = [&](auto... operations) {
    return request == nullptr || ((request->operation() == operations) || ...);
  };
  const auto has_done = [&](auto... operations) {
    return stream != nullptr &&
           (stream->operations_done & ((1U << static_cast<unsigned>(operations)) | ...)) != 0;
  };
  const auto may_carry = [&](uint16_t trait) {
    return request == nullptr || wire::info(request->event.opcode).carries(trait);
  };
  const bool is_keyed = may_be(write, read, compare_swap, fetch_add, atomic_write, flush);
  const bool needs_response = may_be(read, compare_swap, fetch_add, atomic_write, flush);
  const bool is_untried = request == nullptr || !has_done(request->operation());

  std::vector<PossibleCause> causes;
  const auto add = [&](bool possible, Reason reason, const char* text) {
    if (possible) causes.push_back({reason, text});
  };
  if (syndrome == wire::syndrome::invalid_request) {
    if (request != nullptr && request->fault &&
        describe(*request->fault).answer == Answer::nak_invalid) {
      return {{*request->fault, "the request itself has this fault"}};
    }
    add(is_keyed && is_untried, Reason::qp_access_denied,
        "the QP's qp_access_flags do not allow this operation");
    add(needs_response && !has_done(read, compare_swap, fetch_add), Reason::rd_atomic_depth_zero,
        "the QP's max_dest_rd_atomic is 0");
    add(needs_response, Reason::rd_atomic_depth_exceeded,
        "more Reads and atomics were outstanding than max_dest_rd_atomic");
    add(request != nullptr && may_carry(wire::has::xrceth), Reason::xrc_srq_unknown,
        "the QP's XRC domain has no SRQ of that number");
    add(may_be(send), Reason::receive_too_small, "the posted receive is too small");
    add(may_be(send, write) && (request == nullptr || request->event.bytes >= least_mtu),
        Reason::mtu_mismatch, "the responder has another path MTU");
    add(may_carry(wire::has::ieth), Reason::invalidate_refused, "the key cannot be invalidated");
    add(is_untried &&
            (may_be(compare_swap, fetch_add, atomic_write, flush) || may_carry(wire::has::ieth)),
        Reason::opcode_unsupported, "the responder does not have this operation");
    add(request != nullptr && may_carry(wire::has::immediate) && !stream->has_taken_immediate,
        Reason::opcode_unsupported, "the responder takes no immediates");
    add(request == nullptr || !request->follows_seen, Reason::opcode_sequence,
        "it does not fit a packet before it, which the capture lacks");
    add(request == nullptr || !request->event.has_headers, Reason::length_mismatch,
        "its length is wrong");
    add(may_be(compare_swap, fetch_add, atomic_write) &&
            (request == nullptr || !request->event.has_headers),
        Reason::atomic_misaligned, "its address is not a multiple of 8");
  } else if (syndrome == wire::syndrome::access_error) {
    add(is_keyed, Reason::rkey_unknown, "no region or window has this rkey");
    add(is_keyed, Reason::rkey_invalidated, "the rkey has been invalidated");
    add(is_keyed, Reason::pd_mismatch, "the rkey is of another protection domain");
    add(is_keyed, Reason::mr_access_denied, "the region does not allow this operation");
    add(is_keyed, Reason::out_of_bounds, "the range is outside the region");
    add(is_keyed && is_untried, Reason::qp_access_denied,
        "the QP's qp_access_flags do not allow this operation");
    add(may_carry(wire::has::ieth), Reason::invalidate_refused, "the key cannot be invalidated");
  } else if (syndrome == wire::syndrome::operational_error) {
    add(may_be(send) || may_carry(wire::has::immediate), Reason::receive_invalid,
        "the posted receive has a bad SGE");
    add(request != nullptr && may_be(flush), Reason::flush_failed, "the disk failed");
    add(true, Reason::memory_released, "the responder's program has released the registered pages");
    add(true, Reason::memory_fault, "the responder could not reach its memory, or failed inside");
  }
  return causes;
}

}  // namespace uroce::explain
