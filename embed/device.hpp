// An embedded NIC with its regions and QPs, and the conformance run that may borrow its wire.
// A caller's mistake throws std::invalid_argument, and changes nothing.
#pragma once

#include "conform/tester.hpp"
#include "embed/driven_qp.hpp"
#include "explain/sentences.hpp"

namespace uroce::embed {

class Device {
 public:
  explicit Device(const char* settings) : runner(settings), regions(runner.seed()) {}
  Device(const Device&) = delete;

  Qpn add_qp(const char* settings);
  void reset_qp(Qpn qpn);
  void remove_qp(Qpn qpn);
  DrivenQp& qp(Qpn qpn);
  void post(Qpn qpn, const uroce_work& work);

  void advance(Time to);
  Time deadline() const;
  void give_frame(Bytes frame);
  std::optional<Buffer> take_frame();

  explain::Explanation in_words(const Incident& incident);

  void start_tester(const char* settings);
  // Of the latest run.
  conform::Tester& tester();

  Runner runner;
  Regions regions;

 private:
  bool is_testing() const { return tester_ && !tester_->is_finished(); }
  std::string qps_text() const;

  std::map<Qpn, std::shared_ptr<DrivenQp>> qps_;
  std::unique_ptr<conform::Tester> tester_;
};

}  // namespace uroce::embed
