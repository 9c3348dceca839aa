#include "conform/tester.hpp"

#include <fmt/format.h>

#include "conform/cases.hpp"

namespace uroce::conform {

// Takes the cases in turn, and gives each a QP that is in step.
struct Tester::Run {
  explicit Run(Settings given) : settings(std::move(given)) { report.seed = settings.seed; }

  Task<> run_all();
  Task<> run_one(const Case& one);
  Task<> attempt(const Case& one);
  std::string reason_to_skip(const Case& one) const;
  CaseReport& add(const Case& one, Result result, std::string message);
  void add_failure(const Case& one, const Failure& failure);
  void finish(const std::string& early);
  void collect();

  const Settings settings;
  const Cases cases = all_cases();
  Link link{settings};
  Connection connection{settings, link};
  Probe probe{settings, link, connection};
  Report report;
  bool is_spent = false;    // The last case may have left the QP in error.
  bool has_failed = false;  // The last case did, so the peer may be out of step, or gone.
  bool is_finished = false;
  std::optional<Task<>> task;  // Last, as its frames refer to the rest.
};

std::string Tester::Run::reason_to_skip(const Case& one) const {
  if (&one == &cases.front()) return "";
  if (one.is_named_in(settings.skip) || (!settings.only.empty() && !one.is_named_in(settings.only)))
    return left_out;
  if (const unsigned lacking = one.needs & ~settings.supports)
    return "it needs " + operations_text(lacking);
  if ((one.traits & trait::fatal) != 0 && !connection.can_renew())
    return "it ends the QP, and there is no CM or reset";
  return "";
}

CaseReport& Tester::Run::add(const Case& one, Result result, std::string message) {
  report.cases.push_back({.name = one.name,
                          .groups = one.groups(),
                          .rule = describe(one.rule).id,
                          .result = result,
                          .message = std::move(message)});
  return report.cases.back();
}

void Tester::Run::add_failure(const Case& one, const Failure& failure) {
  CaseReport& added = add(one, Result::fail, "");
  added.broken_rule = describe(failure.rule).id;
  added.sent = link.sent.lines();
  added.due = failure.due;
  added.came = link.came.lines();
  if (!failure.came.empty()) added.came.push_back(failure.came);
  if (added.came.empty()) added.came.emplace_back("nothing");
  const auto list = [](const std::vector<std::string>& lines) {
    std::string text;
    for (const std::string& line : lines) text += (text.empty() ? "" : "; ") + line;
    return text;
  };
  added.message = fmt::format("{} Sent: {}. Due: {}. Came: {}.", describe(failure.rule).sentence,
                              list(added.sent), added.due, list(added.came));
}

Task<> Tester::Run::attempt(const Case& one) {
  probe.begin(one.rule, one.name);
  if (is_spent && connection.can_renew()) co_await probe.renew();
  if (std::exchange(has_failed, false)) co_await probe.regain_step();
  link.clear_trails();
  is_spent = (one.traits & trait::fatal) != 0;
  probe.begin(one.rule, one.name);
  co_await one.run(probe);
  // With only Sends, a fence would use up the receives.
  const bool has_fence = (settings.supports & ~(can::send | can::immediate)) != 0;
  if (!is_spent && has_fence && &one != &cases.front()) co_await probe.fence();
}

Task<> Tester::Run::run_one(const Case& one) {
  for (bool may_retry = connection.can_renew();; may_retry = false) {
    try {
      co_await attempt(one);
      const char* unchecked = probe.remark.empty() ? "contents unchecked" : "; contents unchecked";
      add(one, Result::pass, probe.remark + (probe.is_unchecked ? unchecked : "")).is_unchecked =
          probe.is_unchecked;
    } catch (const Failure& failure) {
      add_failure(one, failure);
      is_spent = has_failed = true;
    } catch (const Skip& skip) {
      if (skip.wants_new_qp && may_retry) {
        is_spent = true;
        continue;
      }
      add(one, Result::skip, skip.why);
    }
    co_return;
  }
}

Task<> Tester::Run::run_all() {
  std::string early;
  try {
    for (const Case& one : cases) {
      if (std::string why = reason_to_skip(one); !why.empty()) {
        add(one, Result::skip, std::move(why));
        continue;
      }
      co_await run_one(one);
      if (report.cases.front().result == Result::pass) continue;
      early = link.has_heard_qp ? "the peer gave no right answer to a plain request"
                                : "the peer is silent. Check the QPNs, and that its QP is ready";
      break;
    }
  } catch (const Unreachable& unreachable) {
    early = unreachable.why;
    // Whoever reads only the cases must find a failure too.
    if (report.count(Result::fail) == 0)
      add_failure(cases[report.cases.size()], {Rule::reachable, "a QP to test", early});
  }
  co_await connection.close();
  finish(early);
}

void Tester::Run::finish(const std::string& early) {
  report.ended_early = early;
  while (report.cases.size() < cases.size())
    add(cases[report.cases.size()], Result::skip, never_reached);
  link.abandon();
  is_finished = true;
}

// Only a bug of the tester's own leaves an exception here.
void Tester::Run::collect() {
  if (task && task->is_done()) task->await_resume();
}

Tester::Tester(const Settings& settings) {
  check(settings);
  run_ = std::make_unique<Run>(settings);
}

Tester::~Tester() = default;

void Tester::advance(Time now) {
  if (run_->is_finished) return;
  run_->link.advance(now);
  if (!run_->task) run_->task.emplace(run_->run_all()).start();
  run_->collect();
}

void Tester::receive(Time now, Bytes frame) {
  if (run_->is_finished) return;
  run_->link.receive(now, frame);
  run_->collect();
}

std::optional<std::vector<uint8_t>> Tester::take_frame(Time now) {
  return run_->link.take_frame(now);
}

Time Tester::deadline() const {
  return run_->task || run_->is_finished ? run_->link.deadline() : Time{};
}

std::optional<Psn> Tester::reset_wanted() const { return run_->link.reset_wanted; }

void Tester::reset_done(Time now, const std::string& error) {
  if (!reset_wanted()) return;
  run_->connection.note_reset(error);
  advance(now);
}

void Tester::stop(const std::string& why) {
  if (run_->is_finished) return;
  run_->finish(why);
  run_->task.reset();
  run_->connection.say_farewell();
}

bool Tester::is_finished() const { return run_->is_finished; }
const Report& Tester::report() const { return run_->report; }

}  // namespace uroce::conform
