// The numbers that RDMA names things by, each a type of its own, and the device's time.
#pragma once

#include <chrono>
#include <cstdint>

namespace uroce {

constexpr uint32_t mask24 = 0xffffff;

// A packet sequence number. It wraps at 24 bits, so it has distances but no order.
class Psn {
 public:
  constexpr Psn() = default;
  constexpr explicit Psn(uint32_t value) : value_(value & mask24) {}

  constexpr uint32_t value() const { return value_; }
  constexpr Psn operator+(uint64_t steps) const {
    return Psn(value_ + static_cast<uint32_t>(steps));
  }
  constexpr Psn previous() const { return Psn(value_ - 1); }
  // Steps forward from `earlier` to this PSN.
  constexpr uint32_t since(Psn earlier) const { return (value_ - earlier.value_) & mask24; }
  constexpr bool operator==(const Psn&) const = default;

 private:
  uint32_t value_ = 0;
};

// No usual loss or retry moves a PSN this far.
constexpr uint32_t far_psns = 1U << 16;

enum class PsnOrder { duplicate, expected, ahead };

// The 2^23 PSNs before the expected one are duplicates; the rest are ahead of it.
constexpr PsnOrder classify(Psn psn, Psn expected) {
  const uint32_t distance = psn.since(expected);
  if (distance == 0) return PsnOrder::expected;
  return distance < (1U << 23) ? PsnOrder::ahead : PsnOrder::duplicate;
}

enum class Qpn : uint32_t {};
enum class Rkey : uint32_t {};  // A region's lkey equals its rkey, as on rxe and ConnectX.
enum class Pd : uint32_t {};

constexpr uint32_t raw(Qpn qpn) { return static_cast<uint32_t>(qpn); }
constexpr uint32_t raw(Rkey key) { return static_cast<uint32_t>(key); }
constexpr uint32_t raw(Pd pd) { return static_cast<uint32_t>(pd); }

constexpr Qpn gsi_qpn{1};
constexpr Qpn multicast_qpn{mask24};

// Whose object or frame something is. Static targets and stray frames belong to the device.
struct Owner {
  static constexpr uint32_t device_uid = ~0U;

  uint32_t uid = device_uid;
  uint32_t pid = 0;      // 0 if the process is in a pid namespace that the daemon cannot see.
  uint32_t run = 0;      // The `uroce run` that the process descends from, or 0.
  uint64_t process = 0;  // With the uid, it tells processes apart, whatever their pids.

  bool operator==(const Owner&) const = default;
};

// A daemon numbers its devices from 0, and a device keeps its number. A set has a bit for each.
using DeviceSet = uint64_t;
constexpr DeviceSet only_device(unsigned number) { return DeviceSet{1} << number; }
constexpr bool is_among(unsigned number, DeviceSet set) { return (set & only_device(number)) != 0; }

using Duration = std::chrono::nanoseconds;
using Time = std::chrono::steady_clock::time_point;
constexpr Time never = Time::max();

// InfiniBand writes a timeout as an exponent: 4.096 us * 2^exponent.
constexpr Duration ib_timeout(unsigned exponent) { return Duration(int64_t{4096} << exponent); }

}  // namespace uroce
