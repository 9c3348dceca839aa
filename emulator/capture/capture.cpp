#include "emulator/capture/capture.hpp"

namespace uroce::emulator {
namespace {

using State = CaptureProgress::State;

constexpr size_t all_rings_bytes = 8U << 20;
constexpr size_t least_ring_bytes = 2U << 20;
// The control thread has other clients to serve between two replies.
constexpr size_t reply_bytes = 256U << 10;

std::string sentence(const Incident& incident, const explain::Surroundings& surroundings) {
  const explain::Explanation text = explain::in_words(incident, surroundings);
  return text.message + (incident.fatal ? " The QP is now in ERR." : "");
}

// A refusal by another user's QP is named, but its keys and addresses stay theirs.
std::string comment_on(const Tap::Notes& notes, const Credentials& reader,
                       const explain::Surroundings& surroundings) {
  std::string comment;
  const auto add = [&](const Incident& incident) {
    if (!comment.empty()) comment += " ";
    comment += describe(incident.refusal.reason).id;
    if (may_see(reader, incident.owner)) comment += ": " + sentence(incident, surroundings);
  };
  if (notes.fault) add({*notes.fault});
  if (notes.verdict) add(*notes.verdict);
  return comment;
}

}  // namespace

Capture::Capture(Daemon& daemon, Captures& captures, const Credentials& reader,
                 const Options& options, Callback started)
    : daemon_(daemon),
      captures_(captures),
      reader_(reader),
      snap_length_(options.snap_length),
      count_(options.count),
      interfaces_{options.first_device},
      clock_offset_(std::chrono::system_clock::now().time_since_epoch() -
                    current_time().time_since_epoch()) {
  const auto same_user = [&](const Capture* other) { return other->reader_.uid == reader.uid; };
  if (std::cmp_equal(std::ranges::count_if(captures, same_user), most_per_user)) {
    throw std::runtime_error("this user has " + std::to_string(most_per_user) +
                             " captures already, which is the limit");
  }
  Lcores& lcores = daemon.lcores();
  const size_t ring_bytes = std::max(all_rings_bytes / lcores.size(), least_ring_bytes);
  while (taps_->size() < lcores.size())
    taps_->emplace_back(options.filter, options.snap_length, ring_bytes);
  Tap& agents_tap = taps_->emplace_back(options.filter, options.snap_length, least_ring_bytes);
  lcores.post_to_all(
      [taps = taps_](Lcore& lcore, unsigned index) {
        lcore.worker().observers.push_back(&(*taps)[index]);
      },
      std::move(started));
  captures.insert(this);
  lcores.agents_worker().observers.push_back(&agents_tap);
}

Capture::~Capture() {
  captures_.erase(this);
  if (!stopped_) remove_taps({});
}

void Capture::remove_taps(Callback removed) {
  stopped_ = true;
  std::erase(daemon_.lcores().agents_worker().observers, &taps_->back());
  daemon_.lcores().post_to_all(
      [taps = taps_](Lcore& lcore, unsigned index) {
        std::erase(lcore.worker().observers, &(*taps)[index]);
      },
      std::move(removed));
}

// A connection reads nothing, and so does not end, while its request awaits a reply.
void Capture::on_request(Message request, Respond respond) {
  if (!request.fds.empty()) {
    // Only a file in memory has seals. A write to any other might never end.
    if (fcntl(request.fds.front().get(), F_GET_SEALS) < 0) return respond({EINVAL});
    last_frames_ = std::move(request.fds.front());
    return respond({});
  }
  if (stopped_ || request.code != static_cast<uint32_t>(protocol::Request::close))
    return respond({0, next_reply()});
  // So that what a program's exit set off, such as a DREQ, is seen.
  daemon_.lcores().when_caught_up([this, respond] {
    remove_taps([this, respond] { respond({0, next_reply()}); });
  });
}

void Capture::leave_last_frames() {
  if (!last_frames_) return;
  const auto leave = [&](Bytes bytes) {
    return write(last_frames_.get(), bytes.data(), bytes.size()) == std::ssize(bytes);
  };
  remove_taps({});
  if (reply_.empty()) next_reply();
  while (leave(bytes_of(uint64_t{reply_.size()})) && leave(reply_) &&
         progress_.state != State::finished)
    next_reply();
}

Tap* Capture::oldest_until(Time horizon) const {
  const auto oldest = std::ranges::min_element(*taps_, {}, &Tap::next_time);
  return oldest->next_time() <= horizon ? &*oldest : nullptr;
}

uint32_t Capture::interface_of(unsigned device, pcapng::Blocks& out) {
  const auto place =
      static_cast<uint32_t>(std::ranges::find(interfaces_, device) - interfaces_.begin());
  if (place != interfaces_.size()) return place;
  const Device& added = *daemon_.devices().find(device);
  pcapng::add_interface(out, added.name(), added.host().interface().name(), snap_length_);
  interfaces_.push_back(device);
  return place;
}

const pcapng::Blocks& Capture::next_reply() {
  // Whatever caused a frame from before this time is in its ring by now, on any lcore.
  const Time horizon = current_time();
  pcapng::Blocks reply(sizeof progress_);
  std::map<unsigned, explain::Surroundings> surroundings;
  std::vector<uint8_t> data;
  Tap::Notes notes;
  while (progress_.state != State::finished) {
    Tap* const tap = oldest_until(horizon);
    if (tap == nullptr && stopped_) {
      for (const Tap& each : *taps_) progress_.missed += each.missed_at_end();
      progress_.state = State::finished;
      break;
    }
    progress_.state = tap == nullptr ? State::caught_up : State::behind;
    if (tap == nullptr || reply.size() >= reply_bytes) break;

    const Tap::Frame frame = tap->take(data, notes);
    if (frame.has_notes && !surroundings.contains(frame.device))
      surroundings[frame.device] = daemon_.devices().surroundings(frame.device);
    const std::string comment =
        frame.has_notes ? comment_on(notes, reader_, surroundings[frame.device]) : "";
    const uint32_t interface = interface_of(frame.device, reply);
    pcapng::add_packet(reply, {interface, frame.time.time_since_epoch() + clock_offset_,
                               frame.direction == nic::Direction::tx, data, frame.length,
                               frame.missed_before, comment});
    progress_.missed += frame.missed_before;
    if (++progress_.captured == count_) progress_.state = State::finished;
  }
  store(reply.data(), progress_);
  return reply_ = std::move(reply);
}

}  // namespace uroce::emulator
