#include "emulator/diagnostics/journal.hpp"

#include <algorithm>

#include "emulator/runtime/log.hpp"

namespace uroce::emulator {
namespace {

constexpr size_t kept_first = 4;
constexpr size_t kept_latest = 28;
constexpr unsigned lines_per_minute = 3;

bool repeats(const Incident& a, const Incident& b) {
  const auto opcode = [](const Incident& incident) {
    return incident.packet ? incident.packet->opcode : -1;
  };
  const auto cause = [](const Incident& incident) {
    return incident.cause.value_or(Cause{}).refusal;
  };
  const auto dropped = [](const Incident& incident) {
    const DroppedAnswer answer = incident.dropped.value_or(DroppedAnswer{});
    return std::pair(answer.reason, answer.qpn);
  };
  return a.refusal == b.refusal && a.answer == b.answer && a.owner == b.owner && a.qpn == b.qpn &&
         a.peer == b.peer && a.address == b.address && opcode(a) == opcode(b) &&
         cause(a) == cause(b) && dropped(a) == dropped(b);
}

}  // namespace

void Journal::report(Source device, const Incident& incident, uint64_t count) {
  counts_[device][static_cast<size_t>(incident.refusal.reason)] += count;
  if (describe(incident.refusal.reason).volume != Volume::counted) record(device, incident);
}

nic::ReasonCounts Journal::counts(Source device) const {
  const auto found = counts_.find(device);
  return found != counts_.end() ? found->second : nic::ReasonCounts{};
}

void Journal::clear(std::optional<unsigned> device) {
  std::erase_if(shelves_,
                [&](const auto& shelf) { return !device || std::get<0>(shelf.first) == device; });
}

void Journal::record(Source device, const Incident& incident) {
  const WallTime now = std::chrono::system_clock::now();
  Shelf& shelf = shelves_[{device, incident.refusal.reason, incident.fatal, incident.owner.uid}];
  std::deque<Entry>& entries = shelf.entries;
  const auto same = std::ranges::find_if(
      entries, [&](const Entry& entry) { return repeats(entry.incident, incident); });
  if (same != entries.end()) {
    same->last = now;
    same->order = ++order_;
    same->count += incident.count;
    return;
  }
  if (entries.size() == kept_first + kept_latest) {
    entries.erase(
        std::ranges::min_element(entries.begin() + kept_first, entries.end(), {}, &Entry::order));
  }
  entries.push_back({device, incident, now, now, incident.count, ++order_});
  if (incident.fatal || describe(incident.refusal.reason).volume == Volume::logged)
    log(shelf, device, incident, now);
}

void Journal::log(Shelf& shelf, Source device, const Incident& incident, WallTime now) {
  if (now - shelf.log_period_start > std::chrono::minutes(1)) {
    shelf.log_period_start = now;
    shelf.logged = 0;
  }
  if (++shelf.logged > lines_per_minute) return;
  const explain::Explanation text = explain::in_words(incident, surroundings_(device));
  log::warning(text.headline + "  [" + describe(incident.refusal.reason).id + "] " + text.message +
               (shelf.logged == lines_per_minute ? " (`uroce why` has any more of these.)" : ""));
}

std::vector<Journal::Entry> Journal::entries() const {
  std::vector<Entry> all;
  for (const auto& [key, shelf] : shelves_)
    all.insert(all.end(), shelf.entries.begin(), shelf.entries.end());
  std::ranges::sort(all, {}, &Entry::order);
  return all;
}

}  // namespace uroce::emulator
