#include "nic/timed_links.hpp"

#include "common/invariant.hpp"
#include "common/limits.hpp"
#include "nic/congestion.hpp"

namespace uroce::nic {

TimedLinks::Link::Link(Timetable& timetable, const Report& report, QueueCounters& counters)
    : timetable_(timetable), report_(report), counters_(counters) {
  paused_.reserve(limits::devices);
}

TimedLinks::TimedLinks(const SwitchSettings& settings, uint64_t seed)
    : settings_(settings), random_(seed) {
  links_.reserve(limits::devices);
}

void TimedLinks::attach(Link& link) {
  links_.push_back(&link);
  link.input_.clock = link.output_.clock = LinkClock(settings_.link.rate);
  link.timetable_.restart(settings_.link.rate);
  link.timetable_.is_closed = memory_ >= most_bytes;
}

void TimedLinks::set_link(const LinkSettings& link, Time now) {
  if (link == settings_.link) return;
  while (next_event_ != never) run_event();
  settings_.link = link;
  for (Link* each : links_) {
    for (Copy& frame : each->flying_) frame.time = now;
    each->input_.clock = each->output_.clock = LinkClock(link.rate);
    each->timetable_.restart(link.rate);
  }
}

bool TimedLinks::send(Link& from, Link* to, const Frame& frame, Time now) {
  Copies copies;
  try {
    for (Link* other : to != nullptr ? std::span(&to, 1) : std::span(links_)) {
      if (to == nullptr && other == &from) continue;
      copies.push_back({{frame.data, frame.data + frame.length},
                        frame.label,
                        other,
                        now,
                        !copies.empty(),
                        frame.icrc});
    }
  } catch (const std::bad_alloc&) {
    return false;
  }
  if (copies.empty()) return true;
  set_memory(memory_ + copies.size() * copies.front().memory());
  Link::Queue& input = from.input_;
  const bool was_idle = input.frames.empty();
  input.frames.splice(input.frames.end(), copies);
  input.bytes += bytes_on_link(frame.length);
  if (was_idle) start_input(from, now);
  next_event_ = std::min(next_event_, input.due);
  return true;
}

// Of two events at one time, a frame leaves an output before another comes to it.
void TimedLinks::run_event() {
  const Time now = next_event_;
  for (Link* link : links_) {
    if (link->output_.due == now) leave_output(*link, now);
  }
  for (Link* link : links_) {
    if (link->input_.due != now) continue;
    Link& output = *link->input_.frames.front().to;
    while (output.output_.due == now) leave_output(output, now);
    reach_switch(*link, now);
  }
  next_event_ = never;
  for (const Link* link : links_)
    next_event_ = std::min({next_event_, link->input_.due, link->output_.due});
}

void TimedLinks::start_input(Link& from, Time now) {
  Link::Queue& input = from.input_;
  input.due = never;
  if (input.frames.empty()) return;
  const Copy& frame = input.frames.front();
  const uint64_t bytes = frame.is_twin ? 0 : bytes_on_link(frame.bytes.size());
  Time sent = input.clock.send(frame.time, bytes);
  // Senders of one rate keep their phase, as real clocks do not, and the same one would get each
  // place that comes free in a full buffer. So there, a frame comes up to its own length late.
  if (frame.to->overflows_)
    sent += std::chrono::duration_cast<Duration>(input.clock.time_for(bytes) * chance());
  input.due = std::max(sent, now);
}

void TimedLinks::reach_switch(Link& from, Time now) {
  Copy& frame = from.input_.frames.front();
  Link& output = *frame.to;
  if (frame.is_lost() || (output.paused_.empty() && has_room(output, frame)))
    return enter_output(from, now);
  if (settings_.lossless) {
    ++output.counters_.pauses;
    output.paused_.push_back(&from);
    from.input_.due = never;
  } else {
    drop(from, frame);
    enter_output(from, now);
  }
}

// An empty buffer takes any frame, however small it is.
bool TimedLinks::has_room(const Link& output, const Copy& frame) const {
  return output.output_.bytes == 0 || output.output_.bytes + frame.depth() <= settings_.buffer;
}

void TimedLinks::drop(const Link& from, Copy& frame) const {
  Link& output = *frame.to;
  ++output.counters_.drops;
  output.overflows_ = true;
  Label& label = frame.label;
  label.order = Label::Order::stay_lost;
  label.reason = Reason::switch_buffer_full;
  label.fault_id = static_cast<uint32_t>(std::min<uint64_t>(output.output_.bytes, UINT32_MAX));
  Incident incident = overflow_incident(frame.bytes, label);
  incident.refusal.expected = settings_.buffer;
  if (from.report_) from.report_(incident);
}

void TimedLinks::enter_output(Link& from, Time now) {
  Link::Queue& input = from.input_;
  const Copy& frame = input.frames.front();
  Link& to = *frame.to;
  Link::Queue& output = to.output_;
  if (!frame.is_twin) input.bytes -= bytes_on_link(frame.bytes.size());
  output.bytes += frame.depth();
  to.counters_.depth += frame.depth();
  to.counters_.peak_depth = std::max(to.counters_.peak_depth, to.counters_.depth);
  output.frames.splice(output.frames.end(), input.frames, input.frames.begin());
  if (output.frames.size() == 1) start_output(to, now);
  start_input(from, now);
}

void TimedLinks::start_output(Link& output, Time now) {
  Link::Queue& queue = output.output_;
  if (queue.frames.empty()) {
    queue.due = never;
    output.overflows_ = false;
    return;
  }
  const Copy& frame = queue.frames.front();
  queue.due = queue.clock.send(now, frame.is_lost() ? 0 : bytes_on_link(frame.bytes.size()));
}

// A frame is marked as it leaves, by the depth behind it, so that the news is not as old as the
// queue is long.
void TimedLinks::leave_output(Link& output, Time now) {
  Link::Queue& queue = output.output_;
  Copy& frame = queue.frames.front();
  queue.bytes -= frame.depth();
  output.counters_.depth -= frame.depth();
  if (!frame.is_lost() && marks_at(queue.bytes) && mark_if_capable(frame.bytes))
    ++output.counters_.marks;
  frame.time = now + 2 * settings_.link.delay;
  output.flying_.splice(output.flying_.end(), queue.frames, queue.frames.begin());
  start_output(output, now);

  std::vector<Link*>& paused = output.paused_;
  while (!paused.empty() && has_room(output, paused.front()->input_.frames.front())) {
    Link& from = *paused.front();
    paused.erase(paused.begin());
    from.input_.clock.stay_busy_until(now);
    enter_output(from, now);
    from.timetable_.stay_busy_until(now + from.input_.clock.time_for(from.input_.bytes));
  }
  invariant(paused.empty() || queue.due != never, "a paused input waits for a busy output");
}

bool TimedLinks::marks_at(uint64_t depth) {
  const EcnSettings& ecn = settings_.ecn;
  if (depth <= ecn.min) return false;
  return depth > ecn.max || chance() * static_cast<double>(ecn.max - ecn.min) <
                                ecn.probability * static_cast<double>(depth - ecn.min);
}

Time TimedLinks::deadline(Time now) const {
  constexpr Duration wait_for_room = std::chrono::microseconds(20);
  if (empty()) return never;
  Time next = next_event_ != never ? next_event_ + 2 * settings_.link.delay : never;
  for (const Link* link : links_) {
    if (link->flying_.empty()) continue;
    next =
        std::min(next, link->has_arrived(now) ? now + wait_for_room : link->flying_.front().time);
  }
  return next;
}

size_t TimedLinks::receive(Link& at, std::span<Frame> frames, Pool& pool, Time now) {
  size_t count = 0;
  for (; count < frames.size() && at.has_arrived(now); at.flying_.pop_front()) {
    const Copy& copy = at.flying_.front();
    Frame frame = pool.copy(copy.bytes);
    if (frame.buffer == nullptr) break;
    frame.label = copy.label;
    frame.icrc = copy.icrc;
    frames[count++] = frame;
    set_memory(memory_ - copy.memory());
  }
  return count;
}

void TimedLinks::set_memory(size_t bytes) {
  const bool is_full = bytes >= most_bytes;
  if (is_full != (memory_ >= most_bytes)) {
    for (Link* link : links_) link->timetable_.is_closed = is_full;
  }
  memory_ = bytes;
}

}  // namespace uroce::nic
