// The reaction point of DCQCN (Zhu and others, SIGCOMM 2015), with ConnectX's default parameters.
// CNPs cut the rate, and without them it climbs back to a target, and then with the target.
#pragma once

#include "transport/congestion/rate_control.hpp"

namespace uroce::transport {

class Dcqcn final : public RateControl {
 public:
  // The notification point sends each QP's CNPs at least this far apart.
  static constexpr Duration cnp_interval = std::chrono::microseconds(4);

  // On a long path, CNPs go on coming for a round trip after the cut that they asked for, and would
  // leave the link idle. There this is the round trip, and one CNP in that time counts. Otherwise
  // 0.
  static Duration long_round_trip(const PathFacts& path);

  void on_cnp(Time now, const PathFacts& path) override;
  void on_sent(Time now, size_t bytes) override;
  void on_time(Time now) override;

  std::optional<double> rate() const override {
    return rate_ != 0 ? std::optional<double>(rate_) : std::nullopt;
  }
  Time next_change() const override { return increase_at_; }

 private:
  void start(Time now, float line_rate);
  void update_alpha(Time now);
  void cut(Time now);
  void increase();

  Time alpha_at_{};  // The start of the latest period that alpha_ counts.
  Time cut_at_{};
  Time increase_at_{};
  float line_rate_ = 0;
  float rate_ = 0;  // 0 while the QP is not limited.
  float target_ = 0;
  float alpha_ = 0;  // The moving share of periods that had a CNP.
  uint32_t bytes_ = 0;
  uint16_t increases_ = 0;  // These two are since the last cut.
  bool timer_has_run_out_ = false;
};

}  // namespace uroce::transport
