#include "transport/congestion/dcqcn.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace uroce::transport {
namespace {

// Each has the name of its parameter in ConnectX's driver beside it.
namespace connectx {
constexpr float first_alpha = 1023.0F / 1024;                         // initial_alpha_value
constexpr float alpha_kept = 1019.0F / 1024;                          // dce_tcp_g
constexpr Duration alpha_period = std::chrono::microseconds(1);       // dce_tcp_rtt
constexpr Duration cut_period = std::chrono::microseconds(4);         // rate_reduce_monitor_period
constexpr float least_rate = 1e6F;                                    // rpg_min_rate
constexpr Duration increase_period = std::chrono::microseconds(300);  // rpg_time_reset
constexpr uint32_t increase_bytes = 32767 * 64;                       // rpg_byte_reset
constexpr uint16_t increases_per_phase = 1;                           // rpg_threshold
constexpr float additive_step = 5e6F;                                 // rpg_ai_rate
constexpr float hyper_step = 50e6F;                                   // rpg_hai_rate
}  // namespace connectx

// The slowest link that those parameters suit. It also stands for a link of unknown rate.
constexpr float design_rate = 25e9F;
// The rate only ever halves its distance from the target, so this share counts as line rate.
constexpr float recovered = 0.99F;
// Two busy hosts can take this long with no link between them.
constexpr Duration host_round_trip = std::chrono::milliseconds(2);

float line_rate_of(const PathFacts& path) {
  return path.line_rate != 0 ? static_cast<float>(path.line_rate) : design_rate;
}

// On a slower link, frames are too far apart for the parameters: alpha decays between two CNPs,
// and the increases outrun the cuts. So there all runs in slow motion, at the pace of the frames.
float scale_for(float line_rate) { return std::min(line_rate / design_rate, 1.0F); }

Duration stretched(Duration period, float line_rate) {
  return Duration(std::llround(static_cast<double>(period.count()) / scale_for(line_rate)));
}

}  // namespace

Duration Dcqcn::long_round_trip(const PathFacts& path) {
  const Duration timer = stretched(connectx::increase_period, line_rate_of(path));
  return path.round_trip > std::max(timer, host_round_trip) ? path.round_trip : Duration{};
}

void Dcqcn::on_cnp(Time now, const PathFacts& path) {
  on_time(now);
  if (rate_ == 0) return start(now, line_rate_of(path));
  update_alpha(now);
  if (now - cut_at_ >= std::max(stretched(connectx::cut_period, line_rate_), long_round_trip(path)))
    cut(now);
}

void Dcqcn::on_sent(Time now, size_t bytes) {
  on_time(now);
  bytes_ += static_cast<uint32_t>(bytes);
  if (rate_ == 0 || bytes_ < connectx::increase_bytes) return;
  bytes_ = 0;
  increase();
}

// The loop ends at line rate, however long the QP has been idle.
void Dcqcn::on_time(Time now) {
  while (rate_ != 0 && increase_at_ <= now) {
    increase_at_ += stretched(connectx::increase_period, line_rate_);
    timer_has_run_out_ = true;
    increase();
  }
}

void Dcqcn::start(Time now, float line_rate) {
  rate_ = target_ = line_rate_ = line_rate;
  alpha_ = connectx::first_alpha;
  alpha_at_ = now;
  cut(now);
}

// Alpha decays in every period, and rises in one that has a CNP.
void Dcqcn::update_alpha(Time now) {
  const Duration period = stretched(connectx::alpha_period, line_rate_);
  const auto periods = (now - alpha_at_) / period;
  if (periods <= 0) return;
  alpha_at_ += periods * period;
  alpha_ *= std::pow(connectx::alpha_kept, static_cast<float>(periods));
  alpha_ += 1 - connectx::alpha_kept;
}

// A run of cuts keeps the target of its first, so that one bout of congestion is soon made good.
void Dcqcn::cut(Time now) {
  if (std::exchange(timer_has_run_out_, false)) target_ = rate_;
  rate_ = std::max(rate_ * (1 - alpha_ / 2), connectx::least_rate * scale_for(line_rate_));
  cut_at_ = now;
  increase_at_ = now + stretched(connectx::increase_period, line_rate_);
  bytes_ = 0;
  increases_ = 0;
}

// The phases are fast recovery, which leaves the target alone, additive increase and hyper
// increase.
void Dcqcn::increase() {
  const int phase = increases_++ / connectx::increases_per_phase;
  if (phase != 0) {
    const float step = phase == 1 ? connectx::additive_step : connectx::hyper_step;
    target_ = std::min(target_ + step * scale_for(line_rate_), line_rate_);
  }
  rate_ = (rate_ + target_) / 2;
  if (rate_ >= line_rate_ * recovered) rate_ = 0;
}

}  // namespace uroce::transport
