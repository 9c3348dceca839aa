// The requester that a case drives: it makes requests with the next PSNs, and judges the answers.
#pragma once

#include "conform/connection.hpp"

namespace uroce::conform {

// What ends a case early.
struct Failure {
  Rule rule;
  std::string due;
  std::string came{};  // What the trail does not show, such as the bytes that were read.
};
struct Skip {
  std::string why;
  bool wants_new_qp = false;  // It is out of receives, which a new QP may have.
};

class Probe {
 public:
  // While it lives, a failure is put down to this rule and not to the case's own.
  class Under {
   public:
    Under(Probe& probe, Rule rule) : probe_(probe), outer_(std::exchange(probe.rule_, rule)) {}
    Under(const Under&) = delete;
    Under& operator=(const Under&) = delete;
    ~Under() { probe_.rule_ = outer_; }

   private:
    Probe& probe_;
    Rule outer_;
  };

  Probe(const Settings& given, Link& link, Connection& connection)
      : settings(given), mtu(given.mtu), link_(link), connection_(connection) {}

  // The runner's side.
  void begin(Rule rule, std::string_view name);
  // After a failure: gets back in step, or throws Unreachable.
  Task<> regain_step();

  bool supports(unsigned operations) const {
    return (settings.supports & operations) == operations;
  }
  unsigned depth() const { return connection_.depth; }
  bool can_renew() const { return connection_.can_renew(); }
  Task<> renew(Psn wish);
  Task<> renew() { return renew(settings.psn); }
  uint64_t random();
  // None of them is zero, as padding and cleared memory are.
  Data random_bytes(size_t count);

  // Each of these takes the next PSNs, and sends nothing. An offset counts from `origin`.
  Message write(uint64_t offset, Bytes data, bool immediate = false);
  Message send(Bytes data, bool immediate = false);
  Request read(uint64_t offset, size_t length);
  Request fetch_add(uint64_t offset, uint64_t addend);
  Request compare_swap(uint64_t offset, uint64_t compare, uint64_t swap);
  // The simplest request that the responder supports. It changes no byte below offset 48.
  Request plain();
  Request bare(uint8_t opcode) const;  // With the next PSN, which it does not take.
  Psn next_psn() const { return next_; }
  // The requests from `psn` on were not executed, and will not be sent again.
  void take_back(Psn psn);

  void transmit(const Request& request) { link_.transmit(request); }
  void transmit(std::span<const Request> requests);

  // These throw a Failure. All pass over positive answers for earlier PSNs, as any requester does.
  Task<std::optional<Answer>> listen(Psn psn, Duration patience);
  Task<Answer> expect(Psn psn, std::string due);
  // For any PSN from `psn` to `latest`.
  Task<Answer> expect_ack(Psn psn, Psn latest);
  Task<Answer> expect_ack(Psn psn) { return expect_ack(psn, psn); }
  Task<Answer> expect_nak(uint8_t syndrome, Psn psn);
  // Returns the last packet, with the whole payload. With `any_start` it may start in mid-message.
  Task<Answer> expect_read(Request request, bool any_start = false);
  Task<Answer> expect_answer(Request request);
  Task<> expect_silence(Psn expected);
  // Sends a message and waits for its ACK, with the pauses that RNR NAKs ask for.
  Task<Answer> deliver(Message message);
  Task<Answer> exchange(Request request);
  // A plain request shows that the responder is in step, and that no answer is still to come.
  Task<Answer> fence();

  Task<> wait_out(Answer rnr);
  Duration quiet() const { return link_.quiet(); }
  [[noreturn]] void fail(std::string due, std::string came = {}) const;

  const Settings& settings;
  const uint32_t mtu;
  uint64_t origin =
      0;  // The region's first address that is a multiple of 8, unless a case moves it.
  std::string remark;  // Which way a case passed, where several are right.
  bool is_unchecked = false;
  bool has_endless_receives = false;

 private:
  Message split(uint8_t first_opcode, Bytes data, bool immediate);
  Request planned(Request request, size_t psns);
  Request aimed(uint8_t opcode, uint64_t offset) const;
  void settle(Psn through);
  Task<> give_up_on(Request refused);

  Link& link_;
  Connection& connection_;
  Rule rule_ = Rule::reachable;
  Psn next_{};
  std::deque<Request> unsettled_;     // Those not yet answered, for regain_step().
  std::optional<Psn> asked_for_;      // By the latest answer, if that was a sequence NAK.
  std::optional<Psn> not_ready_for_;  // The PSN of an RNR NAK that was just waited out.
  uint64_t random_state_ = 0;
};

}  // namespace uroce::conform
