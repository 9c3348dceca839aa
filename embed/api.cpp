// The functions of uroce.h: they check pointers, and turn C's values into the NIC's.
#include <cstdio>

#include "embed/handle.hpp"

using namespace uroce;
using embed::Device;
using embed::guarded;
using embed::reject;

namespace {

// A time plus the longest wait must not overflow.
constexpr uint64_t latest_time = uint64_t{1} << 62;

// An array, so that noting a lack of memory needs none.
thread_local char error_text[1024];

template <class T>
T* needed(T* pointer, const char* name) {
  if (pointer == nullptr) reject("{} is NULL", name);
  return pointer;
}

uint64_t nanoseconds(Time time) { return static_cast<uint64_t>(time.time_since_epoch().count()); }

bool deliver(const std::optional<uroce_completion>& found, uroce_completion& completion) {
  if (found) completion = *found;
  return found.has_value();
}

}  // namespace

void embed::note_error(const char* text) noexcept {
  std::snprintf(error_text, sizeof error_text, "%s", text);
}

const char* uroce_version() { return UROCE_LIBRARY_VERSION; }
const char* uroce_error() { return error_text; }

uroce_nic* uroce_open(const char* settings) {
  try {
    return new uroce_nic(settings);
  } catch (const std::exception& error) {
    embed::note_error(error.what());
    return nullptr;
  }
}

void uroce_close(uroce_nic* nic) { delete nic; }

int64_t uroce_add_mr(uroce_nic* nic, const char* settings) {
  return guarded<int64_t>(nic, [&](Device& device) { return raw(device.regions.add(settings)); });
}

int uroce_add_qp(uroce_nic* nic, const char* settings) {
  return guarded(nic, [&](Device& device) { return raw(device.add_qp(settings)); });
}

int uroce_reset_qp(uroce_nic* nic, uint32_t qpn) {
  return guarded(nic, [&](Device& device) { device.reset_qp(Qpn{qpn}); });
}

int uroce_remove_qp(uroce_nic* nic, uint32_t qpn) {
  return guarded(nic, [&](Device& device) { device.remove_qp(Qpn{qpn}); });
}

int uroce_add_neighbour(uroce_nic* nic, const char* settings) {
  return guarded(nic, [&](Device& device) { device.runner.add_neighbour(settings); });
}

int uroce_add_fault(uroce_nic* nic, const char* settings) {
  return guarded(nic, [&](Device& device) { device.runner.add_fault(settings); });
}

int uroce_clear_faults(uroce_nic* nic) {
  return guarded(nic, [&](Device& device) { device.runner.clear_faults(); });
}

int uroce_advance(uroce_nic* nic, uint64_t now) {
  return guarded(nic, [&](Device& device) {
    const uint64_t before = nanoseconds(device.runner.now());
    if (now < before) reject("the time cannot go back from {} ns to {} ns", before, now);
    if (now > latest_time) reject("the time is {} ns, and can be at most 2^62 ns", now);
    device.advance(Time(Duration(now)));
  });
}

int uroce_deadline(uroce_nic* nic, uint64_t* deadline) {
  return guarded(nic, [&](Device& device) {
    const Time next = device.deadline();
    *needed(deadline, "deadline") =
        next == never ? UROCE_NEVER : nanoseconds(std::max(next, device.runner.now()));
  });
}

int uroce_give_frame(uroce_nic* nic, const void* frame, uint32_t length) {
  return guarded(nic, [&](Device& device) {
    if (length == 0 || length > UROCE_MAX_FRAME)
      reject("the frame has {} bytes, and must have 1 to {}", length, UROCE_MAX_FRAME);
    device.give_frame({static_cast<const uint8_t*>(needed(frame, "frame")), length});
  });
}

int uroce_take_frame(uroce_nic* nic, const uint8_t** frame) {
  return guarded(nic, [&](Device& device) {
    needed(frame, "frame");
    nic->frame = device.take_frame().value_or(embed::Buffer{});
    *frame = nic->frame.data();
    return nic->frame.size();
  });
}

int uroce_post(uroce_nic* nic, uint32_t qpn, const uroce_work* work) {
  return guarded(nic, [&](Device& device) { device.post(Qpn{qpn}, *needed(work, "work")); });
}

int uroce_poll(uroce_nic* nic, uint32_t qpn, uroce_completion* completion) {
  return guarded(nic, [&](Device& device) {
    needed(completion, "completion");
    return deliver(device.qp(Qpn{qpn}).poll(), *completion);
  });
}

int uroce_recv(uroce_nic* nic, uint32_t qpn, uroce_completion* completion) {
  return guarded(nic, [&](Device& device) {
    needed(completion, "completion");
    return deliver(device.qp(Qpn{qpn}).receive(), *completion);
  });
}

int uroce_read_memory(uroce_nic* nic, uint32_t rkey, uint64_t offset, void* data, uint64_t length) {
  return guarded(nic, [&](Device& device) {
    const Bytes range = device.regions.range(Rkey{rkey}, offset, length);
    if (length != 0) std::memcpy(needed(data, "data"), range.data(), length);
  });
}

int uroce_write_memory(uroce_nic* nic, uint32_t rkey, uint64_t offset, const void* data,
                       uint64_t length) {
  return guarded(nic, [&](Device& device) {
    const MutableBytes range = device.regions.range(Rkey{rkey}, offset, length);
    if (length != 0) std::memcpy(range.data(), needed(data, "data"), length);
  });
}

int uroce_next_reason(uroce_nic* nic, uroce_reason* reason) {
  return guarded(nic, [&](Device& device) {
    needed(reason, "reason");
    const auto noted = device.runner.take_incident();
    if (!noted) return 0;
    nic->reason = device.in_words(noted->incident);
    *reason = {nanoseconds(noted->time), describe(noted->incident.refusal.reason).id,
               nic->reason.headline.c_str(), nic->reason.message.c_str(), nic->reason.fix.c_str()};
    return 1;
  });
}

int64_t uroce_count(uroce_nic* nic, const char* name) {
  return guarded<int64_t>(
      nic, [&](Device& device) { return device.runner.count(needed(name, "name")); });
}

int uroce_conform_start(uroce_nic* nic, const char* settings) {
  return guarded(nic, [&](Device& device) { device.start_tester(settings); });
}

int uroce_conform_state(uroce_nic* nic, uint32_t* psn) {
  return guarded(nic, [&](Device& device) {
    const conform::Tester& tester = device.tester();
    if (tester.is_finished())
      return tester.report().has_failed() ? UROCE_CONFORM_FAILED : UROCE_CONFORM_PASSED;
    const auto wanted = tester.reset_wanted();
    if (wanted && psn != nullptr) *psn = wanted->value();
    return wanted ? UROCE_CONFORM_WANTS_RESET : UROCE_CONFORM_RUNNING;
  });
}

int uroce_conform_resume(uroce_nic* nic) {
  return guarded(nic, [&](Device& device) {
    if (!device.tester().reset_wanted()) reject("the conformance cases want no reset now");
    device.tester().reset_done(device.runner.now());
  });
}

const char* uroce_conform_report(uroce_nic* nic, const char* format) {
  const int result = guarded(nic, [&](Device& device) {
    const std::string name = needed(format, "format");
    if (name != "text" && name != "json" && name != "junit")
      reject("the format is \"{}\", but must be text, json or junit", excerpt(name));
    if (!device.tester().is_finished()) reject("the conformance cases have not ended yet");
    const conform::Report& report = device.tester().report();
    nic->report = name == "text"   ? to_text(report)
                  : name == "json" ? to_json(report)
                                   : to_junit(report);
  });
  return result == 0 ? nic->report.c_str() : nullptr;
}
