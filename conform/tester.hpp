// Runs the conformance cases against someone's RC responder. It has no I/O, clock or thread:
//
//   while (tester.advance(now()), !tester.is_finished()) {
//     while (auto frame = tester.take_frame(now())) transmit(*frame);
//     if (auto psn = tester.reset_wanted()) tester.reset_done(now(), reset_the_qp(*psn));
//     else if (auto frame = receive_until(tester.deadline())) tester.receive(now(), *frame);
//   }
#pragma once

#include <memory>

#include "conform/report.hpp"
#include "conform/settings.hpp"

namespace uroce::conform {

class Tester {
 public:
  // Throws std::invalid_argument as check() does.
  explicit Tester(const Settings& settings);
  ~Tester();
  Tester(const Tester&) = delete;
  Tester& operator=(const Tester&) = delete;

  // The first call starts the run. Later ones do nothing before deadline().
  void advance(Time now);
  // Any Ethernet frame, without its FCS.
  void receive(Time now, Bytes frame);
  // The next frame to transmit, of at least 60 bytes, without an FCS.
  std::optional<std::vector<uint8_t>> take_frame(Time now);
  // It is `never` once the run is finished, and while a reset is wanted.
  Time deadline() const;

  // While there is one, the run waits for the QP to be made new, expecting this PSN. That is also
  // asked before the first case. There is never one with Reset::none.
  std::optional<Psn> reset_wanted() const;
  // An `error` says why it could not be done, and ends the run.
  void reset_done(Time now, const std::string& error = {});

  // Ends the run now, and the report says why. It may leave a DREQ to take.
  void stop(const std::string& why);
  // The report is whole.
  bool is_finished() const;
  const Report& report() const;

 private:
  struct Run;
  std::unique_ptr<Run> run_;
};

}  // namespace uroce::conform
