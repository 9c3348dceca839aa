// What an answer acknowledges, its MSN, and the grounds of a NAK. fit.cpp has its own request.
#include "explain/judge/responder.hpp"

#include <fmt/format.h>

#include "explain/causes.hpp"

namespace uroce::explain {
namespace {

namespace syndrome = wire::syndrome;

struct Forbidden {
  Rule rule;
  const char* why;
};

std::optional<Forbidden> forbidden_by(Reason fault) {
  switch (fault) {
    case Reason::opcode_sequence: return {{Rule::opcode_order, "its opcode is out of order"}};
    case Reason::opcode_unsupported: return {{Rule::opcode_known, "its opcode is reserved"}};
    case Reason::mtu_mismatch: return {{Rule::packet_length, "its payload does not fit the MTU"}};
    case Reason::length_mismatch:
    case Reason::message_too_long: return {{Rule::dma_length, "its length is wrong"}};
    case Reason::padding_invalid: return {{Rule::pad_count, "its pad count is wrong"}};
    case Reason::atomic_misaligned: return {{Rule::atomic_aligned, "its address is misaligned"}};
    case Reason::icrc_zero:
    case Reason::icrc_byte_swapped:
    case Reason::icrc_unmasked:
    case Reason::icrc_without_padding:
    case Reason::icrc_without_prefix:
    case Reason::icrc_not_inverted:
    case Reason::icrc_bit_order:
    case Reason::icrc_outside_lengths: return {{Rule::icrc_checked, "its ICRC is wrong"}};
    default: return std::nullopt;
  }
}

// A long Write may be refused only where it leaves its region.
bool wraps_round_zero(const Request& request) {
  const Event& event = request.event;
  return request.info().carries(wire::has::reth) && request.info().is_last() && event.bytes != 0 &&
         event.address + (event.bytes - 1) < event.address;
}

uint16_t partition_of(uint16_t pkey) { return pkey & ~wire::full_member; }

}  // namespace

ResponderJudge::ResponderJudge(Flow& requester, Stream& stream, Findings& findings)
    : requester_(requester),
      stream_(stream),
      findings_(findings),
      unheard_until_(requester.peer->direction->latest_stray),
      audited_(stream.first) {
  if (!stream.starts_with_qp) return;
  ledger_.start_at_zero();
  fresh_offset_ = 0;
  is_offset_sure_ = true;
}

void ResponderJudge::on_response(const Frame& frame, const Event& event) {
  const bool has_aeth = frame.info().carries(wire::has::aeth);
  // Its syndrome is cut off, so it may be an ACK or a NAK.
  if (has_aeth && !frame.has_headers) return;
  const bool is_nak = (frame.syndrome & syndrome::kind_mask) != 0 &&
                      frame.info().operation != wire::Operation::read_response;
  const bool is_fatal =
      is_nak && frame.syndrome >= 0x40 && frame.syndrome != syndrome::sequence_error;
  const Position position = stream_.locate(frame.psn);
  Answer answer{
      frame, event, position, stream_.find(position), is_nak, is_fatal, has_aeth && !is_fatal};
  if (answer.through() >= stream_.frontier()) {
    if (!is_nak) judge_unsent(answer);
    if (!answer.is_accused) note_miss(answer);
    return;
  }
  if (!is_nak) judge_fit(answer);
  if (is_nak) judge_nak(answer);
  audit(answer);
  if (answer.has_msn) judge_msn(answer);
  // An answer from before the gap shows that something there is repeated or late.
  if (nak_run_ && position < nak_run_->position) nak_run_.reset();
  if (nak_run_ && position > nak_run_->position) end_nak_run();
}

void ResponderJudge::on_repeat(const Request& request) {
  if (!transport::needs_response(request.operation())) latest_duplicate_ = request.event.ordinal;
  if (request.is_read()) resumed_at_ = request.position;
  // The QP may have been reset, and given the same work again.
  if (failure_ && request.position < failure_->position) failure_.reset();
}

void ResponderJudge::lose_count() {
  ledger_.forget();
  fresh_offset_.reset();
  counts_from_ = std::max(stream_.frontier(), audited_);
}

Finding* ResponderJudge::accuse(Answer& answer, Rule rule, const Refusal& refusal,
                                const Request* request) {
  if (std::exchange(answer.is_accused, true)) return nullptr;
  Finding* finding = findings_.accuse(rule, refusal, answer.event, *requester_.peer);
  if (finding != nullptr && request != nullptr) findings_.name_request(*finding, request->event);
  return finding;
}

void ResponderJudge::note_miss(const Answer& answer) {
  requester_.direction->latest_miss = answer.event.frame.frame;
  const Position beyond = answer.through() - stream_.frontier();
  if (beyond >= 0 && beyond < far_psns) heard_until_ = std::max(heard_until_, answer.through() + 1);
}

bool ResponderJudge::may_have_missed(const Answer& answer) const {
  constexpr uint64_t wary_for_frames = 4096;
  const uint64_t miss = requester_.direction->latest_miss;
  return miss != 0 && answer.event.frame.frame < miss + wary_for_frames;
}

// Of a Read whose own request the capture lacks, as it missed that or began later.
bool ResponderJudge::may_be_part(const Request& request) const {
  constexpr uint32_t opening_messages = 8;
  if (!request.is_read()) return false;
  const Request* const before = stream_.find(request.position - 1);
  return request.position < heard_until_ ||
         (!stream_.starts_with_qp && messages_ <= opening_messages && before != nullptr &&
          before->is_read() &&
          before->event.address + before->event.bytes == request.event.address);
}

// The answer's PSN lies past every request.
void ResponderJudge::judge_unsent(Answer& answer) {
  const Frame& frame = answer.frame;
  const Request& last = stream_.requests.back();
  const bool is_next_ack =
      frame.info().operation == wire::Operation::acknowledge && answer.position == last.end();

  const Flow* const other = requester_.direction->latest_asker;
  if (is_next_ack && other != nullptr && other->peer == nullptr && other->totals.frames == 1 &&
      other->stream->requests.back().event.psn == frame.psn) {
    const Refusal refusal{Reason::invalid_executed, 0, frame.psn.value(), 0,
                          "it is for another QP"};
    if (Finding* finding = accuse(answer, Rule::foreign_dropped, refusal, nullptr)) {
      finding->remark = fmt::format("That request is frame {}, to QP {:#x}.",
                                    other->first_frame.text(), raw(other->qpn.value_or(Qpn{})));
    }
    return;
  }
  // A request that the capture missed would show in the MSN, and would not be missed each time.
  if (is_next_ack && fitting_acks_ == 0 && last.wants_answer &&
      !transport::needs_response(last.operation()) &&
      (acks_ahead_++ != 0 || (frame.msn == 1 && last.info().is_last()))) {
    accuse(answer, Rule::acknowledged,
           {Reason::ack_psn_wrong, last.event.psn.value(), frame.psn.value()}, &last);
    return;
  }
  const Position open = std::max<Position>(last.end() - stream_.answered, 0);
  Finding* finding = findings_.add({Reason::response_unexpected, psn_at(stream_.answered).value(),
                                    frame.psn.value(), static_cast<uint64_t>(open)},
                                   answer.event, requester_.peer);
  if (finding != nullptr)
    finding->remark = "Its PSN is wrong, or the capture has missed the request or put it later.";
}

// Goes through the requests that this answer is the first to acknowledge.
void ResponderJudge::audit(Answer& answer) {
  if (!has_audited_) audited_ = stream_.first;
  const Position through = answer.through();
  if (through < audited_) return;
  has_audited_ = true;

  const Request* const begun = stream_.find(audited_ - 1);
  Position covered = std::max(audited_, begun != nullptr ? begun->end() : audited_);
  std::optional<Position> missing;
  bool holds_message = false;  // What is missing has the end of one.
  auto request = stream_.after(audited_ - 1);
  for (; request != stream_.requests.end() && covered <= through; ++request) {
    if (request->position > covered) {
      missing = missing.value_or(covered);
      holds_message |= request->is_certain() && request->info().is_first();
    }
    if (request->position > through) break;
    covered = request->end();
    messages_ += request->info().is_last() ? 1 : 0;
    request->messages = messages_;
    request->was_last_when_answered = covered == stream_.frontier();
    if (request->is_damaged()) {
      findings_.doubt(Doubt::ack_of_damaged, answer.event.frame);
      lose_count();
    }
    if (may_be_part(*request)) lose_count();
    if (request->is_certain()) judge_executed(answer, *request);
    if (transport::needs_response(request->operation())) owe_response(*request);
  }
  audited_ = through + 1;
  if (missing) judge_gap(answer, *missing, holds_message);
  if (!answer.has_msn) return;
  const uint32_t offset = (answer.frame.msn - messages_) & mask24;
  is_offset_sure_ = offset == 0 || offset == fresh_offset_;
  fresh_offset_ = offset;
  was_offset_of_read_ = answer.frame.info().operation == wire::Operation::read_response;
}

void ResponderJudge::judge_executed(Answer& answer, const Request& request) {
  const uint64_t psn = request.event.psn.value();
  const uint16_t partition = partition_of(request.pkey);
  std::optional<Forbidden> forbidden = request.fault ? forbidden_by(*request.fault) : std::nullopt;
  if (wraps_round_zero(request))
    forbidden = {Rule::bounds_checked, "its range wraps round the end of the address space"};
  if ((request.event.opcode & wire::op::service_mask) == wire::op::uc)
    forbidden = {Rule::foreign_dropped, "it is of another transport"};
  if (partition == partition_of(answer.frame.pkey)) {
    partition_ = partition;
  } else if (partition_ == partition_of(answer.frame.pkey)) {
    forbidden = {Rule::foreign_dropped, "it is of another partition"};
  } else {
    accuse(answer, Rule::answer_frame,
           {Reason::response_pkey_wrong, request.pkey, answer.frame.pkey}, &request);
  }
  if (forbidden)
    accuse(answer, forbidden->rule, {Reason::invalid_executed, 0, psn, 0, forbidden->why},
           &request);

  if (!failure_ || request.position < failure_->position) return;
  // A QP that was reset would have begun its MSN again.
  if (request.first_ordinal > failure_->requests && answer.has_msn && failure_->msn != 0 &&
      answer.frame.msn > failure_->msn) {
    accuse(
        answer, Rule::error_halts,
        {Reason::executed_after_error, psn_at(failure_->position).value(), psn, failure_->syndrome},
        &request);
  }
  failure_.reset();
}

// The answer covers a PSN that the capture lacks. If the responder has executed that too, the
// capture has missed it. The MSN tells, where a message ends in the gap.
void ResponderJudge::judge_gap(Answer& answer, Position missing, bool holds_message) {
  const Frame& frame = answer.frame;
  const bool is_forgotten = missing < stream_.counted_from;
  const Request* const before = stream_.find(missing - 1);
  const bool follows_part = before != nullptr && before->is_read() && !before->starts_whole;
  const bool is_of_new_qp = answer.has_msn && frame.msn <= 1 && stream_.latest_msn >= 1U;
  // A Read's response may leave that Read uncounted.
  const bool is_of_read = frame.info().operation == wire::Operation::read_response;
  const bool is_proved = !is_forgotten && !follows_part && !may_have_missed(answer) &&
                         is_offset_sure_ && holds_message && answer.has_msn && frame.msn > 1 &&
                         fresh_offset_ == ((frame.msn - messages_) & mask24) &&
                         (!is_of_read || was_offset_of_read_);
  if (is_proved) {
    accuse(answer, Rule::gap_nak, {Reason::ack_past_gap, psn_at(missing).value(), frame.msn},
           answer.request);
  } else if (!is_forgotten && !is_of_new_qp) {
    findings_.doubt(Doubt::ack_of_unseen, answer.event.frame);
    note_miss(answer);
  }
  ledger_.forget();
  fresh_offset_.reset();
  counts_from_ = std::max(counts_from_, answer.through());
}

void ResponderJudge::judge_msn(Answer& answer) {
  const Position through = answer.through();
  const Request* const request = stream_.find(through);
  if (request == nullptr || !request->messages || through < counts_from_) return;
  const bool is_of_read = request->is_read() && !answer.is_nak;
  const int64_t count = *request->messages;
  // Each later PSN may be a message.
  const MsnLedger::Count possible{count - (is_of_read ? 1 : 0),
                                  count + (stream_.frontier() - request->end())};
  const auto due = ledger_.check(answer.frame.msn, possible, is_of_read);
  if (!due) return;
  counts_from_ = through;
  if (!due->is_higher && may_have_missed(answer)) return ledger_.forget();
  accuse(answer, Rule::msn_counts, {Reason::msn_wrong, due->msn, answer.frame.msn, 0, due->bound},
         answer.request);
}

void ResponderJudge::judge_nak(Answer& answer) {
  const uint8_t code = answer.frame.syndrome;
  if (code == syndrome::sequence_error) return judge_sequence_nak(answer);
  if (!answer.is_fatal) return;
  if (!failure_ && has_audited_)
    failure_ = {answer.position, requester_.totals.frames, answer.frame.msn, code};
  const Request* const request = answer.request;
  if (request == nullptr || !request->is_certain()) return;

  const bool has_worked =
      (stream_.operations_done >> static_cast<int>(request->operation()) & 1) != 0;
  if (code == syndrome::access_error && has_worked && request->event.bytes == 0 &&
      request->info().carries(wire::has::reth) && request->info().is_last()) {
    accuse(answer, Rule::empty_needs_no_key,
           {Reason::nak_unfounded, 0, code, 0, "a request of no bytes needs no key"}, request);
  }
  if (code == syndrome::invalid_request && causes_of(code, request, &stream_).empty()) {
    const bool has_key = request->info().carries(wire::has::reth);
    Finding* finding = accuse(answer, has_key ? Rule::key_checked : Rule::acknowledged,
                              {Reason::nak_unfounded, 0, code, 0,
                               has_key ? "the request is well formed, and a wrong key or range "
                                         "draws NAK 0x62"
                                       : "the packet is well formed, and goes on with a message "
                                         "that the responder has begun"},
                              request);
    if (finding != nullptr)
      finding->remark =
          "The QP took this operation before. Its program may have changed its rights.";
  }
}

void ResponderJudge::judge_sequence_nak(Answer& answer) {
  const Position position = answer.position;
  const Request* const named = answer.request;
  const auto wrong_psn = [&](const char* why) {
    accuse(answer, Rule::psn_advances,
           {Reason::nak_psn_wrong, psn_at(named->end()).value(), answer.frame.psn.value(), 0, why},
           named);
  };
  if (position == stream_.frontier() && has_audited_ && !may_have_missed(answer)) {
    const Refusal refusal{Reason::nak_unfounded, 0, answer.frame.syndrome, 0,
                          "no request has come past the PSN that it asks for"};
    if (Finding* finding = accuse(answer, Rule::gap_nak, refusal, nullptr)) {
      finding->remark =
          "A duplicate or a CNP draws no NAK. This holds unless the capture has missed the latest "
          "requests.";
    }
  } else if (named != nullptr && named->is_certain() && !named->span_is_guess) {
    // A NAK that was only delayed would have had its cause before that acknowledgement.
    if (named->was_last_when_answered) wrong_psn("the responder has already acknowledged");
    if (position > named->position && !named->is_split)
      wrong_psn("belongs to the response of a Read");
  }

  if (nak_run_ && (nak_run_->position != position || nak_run_->repeats != stream_.repeats)) {
    if (nak_run_->position == position) nak_run_->early = 0;
    end_nak_run();
  }
  if (!nak_run_) nak_run_ = std::make_unique<NakRun>(NakRun{position, stream_.repeats});
  if (++nak_run_->naks > 1) findings_.doubt(Doubt::nak_again, answer.event.frame);
  // Only where the gap shows in the capture is it known which packets came after it.
  nak_run_->early = named == nullptr ? stream_.requests.end() - stream_.after(position) : 0;
  nak_run_->latest = answer.event;
}

// The network can repeat a NAK, and a responder that keeps packets may NAK again when they come out
// of order. Neither makes exactly one for each packet, at every gap.
void ResponderJudge::end_nak_run() {
  constexpr uint64_t telling = 3;
  std::unique_ptr<NakRun> run = std::move(nak_run_);
  if (!run || run->early < 2) return;
  naks_once_ |= run->naks < run->early;
  if (run->naks == run->early && run->naks >= telling && !nak_for_each_)
    nak_for_each_ = std::move(run);
}

void ResponderJudge::close() {
  end_nak_run();
  Flow& responses = *requester_.peer;
  if (nak_for_each_ && !naks_once_) {
    findings_.accuse(
        Rule::gap_one_nak,
        {Reason::nak_repeated, psn_at(nak_for_each_->position).value(), nak_for_each_->naks},
        nak_for_each_->latest, responses);
  }
  for (const auto& [position, owed] : owed_) {
    if (!owed.plain_ack) {
      findings_.doubt(Doubt::response_unseen, owed.request.frame);
      continue;
    }
    const bool is_atomic = wire::info(owed.opcode).operation == wire::Operation::atomic_acknowledge;
    Finding* finding = findings_.accuse(
        is_atomic ? Rule::atomic_answered : Rule::read_answered,
        {Reason::response_kind_wrong, owed.opcode, owed.plain_ack->opcode, 0, "opcode"},
        *owed.plain_ack, responses);
    if (finding == nullptr) continue;
    findings_.name_request(*finding, owed.request);
    finding->remark = "The capture never shows its response, nor a duplicate that this ACK is for.";
  }
}

}  // namespace uroce::explain
