#include "nic/worker.hpp"

#include "nic/congestion.hpp"

namespace uroce::nic {
namespace {

using Order = Label::Order;

// Where a QP carries out the fault, its incident tells of that.
std::optional<Refusal> fault_to_show(const Label& label) {
  if (label.fault_id == 0 || label.overflowed() || label.order == Order::refuse ||
      label.order == Order::fail_qp)
    return std::nullopt;
  return label.fault();
}

bool is_for_group(const Frame& frame) { return load<Mac>(frame.data).is_group(); }

}  // namespace

// Of the ends of a frame on the switch, the receiver knows most. But a group has many receivers.
void Worker::show_departure(Frame& frame, bool crosses_switch, const Incident* verdict) const {
  if (observers.empty()) return;
  frame.seal();
  const FrameEvent event{.direction = Direction::tx,
                         .frame = frame.bytes(),
                         .party = frame.label.sender,
                         .verdict = verdict,
                         .fault = fault_to_show(frame.label),
                         .for_all_devices = !crosses_switch || is_for_group(frame)};
  for (FrameObserver* observer : observers) observer->on_frame(event);
}

void Worker::show_arrival(Frame& frame, const Party& party, const Incident* verdict) const {
  if (observers.empty()) return;
  frame.seal();
  const Label& label = frame.label;
  const bool crossed_switch = label.has_sender && !frame.looped;
  FrameEvent event{.direction = Direction::rx,
                   .frame = frame.bytes(),
                   .party = party,
                   .verdict = verdict,
                   .fault = fault_to_show(label),
                   .for_all_devices = !crossed_switch || !is_for_group(frame)};
  std::optional<Incident> overflow;
  if (label.overflowed())
    event.verdict = &overflow.emplace(overflow_incident(frame.bytes(), label));
  if (label.order == Order::stay_lost) {
    event.direction = Direction::tx;
    event.party = label.sender;
    event.for_one_device = !crossed_switch;
  } else if (label.has_sender) {
    event.sender = label.sender;
  }
  for (FrameObserver* observer : observers) observer->on_frame(event);
}

}  // namespace uroce::nic
