#include "tests/conform/responder.hpp"

#include <zlib.h>

#include <algorithm>
#include <utility>

namespace planted {
namespace {

constexpr size_t ip_at = 14;
constexpr size_t bth_at = 42;
constexpr uint32_t psn_mask = 0xffffff;
constexpr uint64_t own_mac = 0x020000000002;
constexpr uint8_t rnr = 0x21;
constexpr uint8_t out_of_sequence = 0x60;
constexpr uint8_t invalid = 0x61;
constexpr uint8_t denied = 0x62;

uint64_t get(const Frame& bytes, size_t at, size_t count) {
  uint64_t value = 0;
  while (count-- != 0) value = value << 8 | bytes.at(at++);
  return value;
}

void put(Frame& bytes, std::initializer_list<std::pair<uint64_t, int>> fields) {
  for (auto [value, count] : fields) {
    while (count-- != 0) bytes.push_back(static_cast<uint8_t>(value >> 8 * count));
  }
}

Frame part(const Frame& bytes, size_t from, size_t to) {
  return {bytes.data() + from, bytes.data() + to};
}

// As get() reads it from the frame. `end` is where the ICRC starts.
uint32_t icrc_of(const Frame& frame, size_t end, bool masks_tos = true) {
  Frame covered = part(frame, ip_at - 8, end);
  std::fill_n(covered.begin(), 8, 0xff);
  for (const size_t at : {8, 10, 11, 26, 27, 32}) covered.at(8 + at) = 0xff;
  covered.at(8 + 1) = masks_tos ? 0xff : static_cast<uint8_t>(~covered.at(8 + 1));
  return __builtin_bswap32(static_cast<uint32_t>(crc32_z(0, covered.data(), covered.size())));
}

}  // namespace

Responder::Responder(std::set<std::string> switches, size_t region_bytes, uint32_t mtu,
                     uint32_t psn)
    : switches_(std::move(switches)), mtu_(mtu), memory_(region_bytes) {
  reset(psn);
}

void Responder::reset(uint32_t psn) {
  expected_ = psn;
  msn_ = has("msn-starts-at-1") ? 1 : 0;
  receives_left_ = receives;
  has_told_ = is_halted_ = was_not_ready_ = owes_nak_ = false;
  opening_.reset();
  saved_.clear();
  kept_.clear();
  if (has("reset-clears-memory")) std::ranges::fill(memory_, 0);
}

std::vector<Frame> Responder::take_answers() {
  ends_in_ack_ = false;
  return std::exchange(answers_, {});
}

Frame Responder::answer_frame(uint8_t opcode, uint32_t psn, const Frame& rest, unsigned pad) const {
  const size_t udp_length = 8 + 12 + rest.size() + pad + 4;
  Frame frame;
  put(frame, {{get(last_request_, 6, 6), 6}, {own_mac, 6}, {0x0800, 2}});
  put(frame, {{0x4500, 2}, {20 + udp_length, 2}, {0x4000, 4}, {0x40110000, 4}, {own_ip, 4}});
  put(frame, {{get(last_request_, ip_at + 12, 4), 4}, {0xc001, 2}, {4791, 2}});
  put(frame, {{udp_length, 2}, {0, 2}, {opcode, 1}, {pad << 4, 1}});
  put(frame, {{has("answer-pkey-0") ? 0U : 0xffffU, 2}});
  put(frame, {{has("ack-to-own-qpn") ? own_qpn : requester_qpn, 4}, {psn & psn_mask, 4}});
  uint64_t sum = 0;
  for (size_t at = ip_at; at < ip_at + 20; at += 2) sum += get(frame, at, 2);
  sum = ~(sum % 0xffff);
  frame[ip_at + 10] = static_cast<uint8_t>(sum >> 8);
  frame[ip_at + 11] = static_cast<uint8_t>(sum);
  frame.insert(frame.end(), rest.begin(), rest.end());
  frame.resize(frame.size() + pad);
  const uint32_t icrc = icrc_of(frame, frame.size());
  put(frame, {{has("answer-icrc-swapped") ? __builtin_bswap32(icrc) : icrc, 4}});
  return frame;
}

Frame Responder::aeth(uint8_t syndrome) const {
  const uint8_t ack = has("counts-credits") ? static_cast<uint8_t>(receives_left_ % 5) : 0x1f;
  Frame bytes;
  put(bytes, {{syndrome != 0 ? syndrome : ack, 1}, {has("msn-stuck-at-0") ? 0 : msn_, 3}});
  return bytes;
}

void Responder::acknowledge(uint32_t psn, uint8_t syndrome) {
  const bool replaces = ends_in_ack_ && has("coalesces-acks");
  if (replaces) answers_.pop_back();
  const bool is_off = syndrome == 0 && has("ack-psn-off-by-one");
  answers_.push_back(answer_frame(0x11, psn + (is_off ? 1 : 0), aeth(syndrome)));
  ends_in_ack_ = syndrome == 0;
}

void Responder::answer_arp(const Frame& frame) {
  if (get(frame, 20, 2) != 1 || get(frame, 38, 4) != own_ip) return;
  Frame reply;
  put(reply, {{get(frame, 22, 6), 6}, {own_mac, 6}, {0x0806, 2}, {0x0001080006040002, 8}});
  put(reply, {{own_mac, 6}, {own_ip, 4}, {get(frame, 22, 6), 6}, {get(frame, 28, 4), 4}});
  answers_.push_back(reply);
}

std::optional<Responder::Packet> Responder::screen(const Frame& frame) {
  if (frame.size() < 42) return std::nullopt;
  if (get(frame, 12, 2) == 0x0806) answer_arp(frame);
  if (get(frame, 12, 2) != 0x0800 || frame[ip_at + 9] != 17 || get(frame, 36, 2) != 4791)
    return std::nullopt;
  last_request_ = frame;
  const size_t end = has("trailer-taken-as-icrc") ? frame.size() : ip_at + get(frame, ip_at + 2, 2);
  if (end < bth_at + 16 || end > frame.size()) return ++malformed, std::nullopt;
  if (get(frame, end - 4, 4) != icrc_of(frame, end - 4, !has("icrc-needs-tos-0"))) {
    const bool is_zero = get(frame, end - 4, 4) == 0;
    ++malformed;
    if (!has("icrc-ignored") && !(is_zero && has("zero-icrc-taken"))) return std::nullopt;
  }
  const Frame bth = part(frame, bth_at, end - 4);
  if ((bth[1] & 15) != 0) return ++malformed, std::nullopt;
  if ((get(bth, 2, 2) & 0x7fff) != 0x7fff && !has("pkey-ignored")) return std::nullopt;
  if (get(bth, 6, 2) != own_qpn || (bth[5] != 0 && !has("qpn-of-16-bits"))) return std::nullopt;
  if ((frame[ip_at + 1] & 3) == 3) answers_.push_back(answer_frame(0x81, 0, Frame(16)));
  return parse(bth);
}

std::optional<Responder::Packet> Responder::parse(const Frame& bth) {
  Packet packet{bth[0], (bth[8] & 0x80) != 0, static_cast<uint32_t>(get(bth, 9, 3)),
                bth[1] >> 4 & 3U};
  if (packet.opcode == 0x81 && has("cnp-draws-nak")) acknowledge(expected_, out_of_sequence);
  if (packet.opcode == 0x81 && has("cnp-ends-message")) opening_.reset();
  if (packet.opcode == 0x81 || packet.opcode == 0x11) return std::nullopt;
  if (packet.opcode > 0x0c && !packet.is_atomic()) {
    if (packet.opcode < 0x20 && has("refuses-reserved-opcodes")) acknowledge(packet.psn, invalid);
    if (packet.opcode < 0x20 && has("reserved-opcode-acknowledged")) acknowledge(packet.psn);
    return ++malformed, std::nullopt;
  }
  size_t at = 12;
  if (packet.is_first() && !packet.is_send()) {
    packet.address = get(bth, 12, 8);
    packet.key = static_cast<uint32_t>(get(bth, 20, 4));
    packet.length = packet.is_atomic() ? 8 : static_cast<uint32_t>(get(bth, 24, 4));
    at += packet.is_atomic() ? 28 : 16;
  }
  if (packet.is_read() && has("read-length-of-16-bits")) packet.length &= 0xffff;
  if (packet.is_atomic()) {
    packet.operand = get(bth, 24, 8);
    packet.compare = get(bth, 32, 8);
  }
  if (packet.has_immediate() && !has("immediate-taken-as-payload")) at += 4;
  packet.payload = part(bth, at, bth.size() - packet.pad);
  return packet;
}

void Responder::receive(const Frame& frame) {
  const std::optional<Packet> packet = screen(frame);
  if (packet && !is_halted_) sequence(*packet);
  while (const auto next = kept_.extract(expected_)) sequence(next.mapped());
}

void Responder::sequence(const Packet& packet) {
  if (std::exchange(owes_nak_, false) && packet.psn == expected_)
    acknowledge(expected_, out_of_sequence);
  const uint32_t ahead = (packet.psn - expected_) & psn_mask;
  if (packet.psn != expected_) {
    const bool is_behind = has("psns-compared-as-integers") ? packet.psn < expected_ : ahead >> 23;
    if (is_behind) return on_duplicate(packet);
    if (!has("ack-past-a-gap")) return on_early(packet);
    expected_ = packet.psn;
  }
  has_told_ = has_told_ && has("one-nak-for-ever");
  const uint8_t nak = serve(packet);
  was_not_ready_ = nak == rnr;
  if (nak == 0) return;
  if (nak != rnr && !packet.asks && has("nak-only-when-asked")) return;
  acknowledge(packet.psn, nak == denied && has("access-error-as-invalid") ? invalid : nak);
  has_told_ = nak == rnr && !has("naks-after-rnr");
  is_halted_ = nak != rnr && !has("runs-on-after-error");
  if (nak == rnr && has("rnr-takes-psn")) advance(1);
  if (nak == rnr && has("posts-receives-late")) receives_left_ = 3;
}

void Responder::on_early(const Packet& packet) {
  if (has("keeps-early-packets") && ((packet.psn - expected_) & psn_mask) < 64)
    kept_[packet.psn] = packet;
  if (has("early-write-lands") && packet.opcode == 0x0a && check_access(packet) == 0) {
    for (size_t at = 0; at < packet.payload.size(); ++at)
      byte_at(packet.address + at) = packet.payload[at];
  }
  owes_nak_ = was_not_ready_ && has_told_ && has("naks-late-after-rnr");
  if (has("gap-dropped-silently") || (has_told_ && !has("nak-for-each-early-packet"))) return;
  acknowledge(has("nak-has-early-psn") ? packet.psn : expected_, out_of_sequence);
  has_told_ = true;
}

void Responder::on_duplicate(const Packet& packet) {
  if (packet.is_send() || packet.is_write()) {
    if (has("duplicate-write-lands") && packet.opcode == 0x0a) {
      for (size_t at = 0; at < packet.payload.size(); ++at)
        byte_at(packet.address + at) = packet.payload[at];
    }
    if (has("duplicate-counted") && packet.is_last()) ++msn_;
    if (has("duplicate-ends-message")) opening_.reset();
    if (has("duplicate-draws-nak")) return acknowledge(expected_, out_of_sequence);
    if (has("duplicate-dropped")) return;
    return acknowledge(has("acks-duplicates-own-psn") ? packet.psn : expected_ - 1);
  }
  const auto saved = std::ranges::find_if(
      saved_, [&](const Saved& one) { return ((packet.psn - one.psn) & psn_mask) < one.packets; });
  const bool runs_again = has("duplicate-atomic-executed-again") ||
                          (saved == saved_.end() && has("forgotten-atomic-executed-again"));
  if (packet.is_atomic() && runs_again) return answer_atomic(packet.psn, apply_atomic(packet));
  if (saved == saved_.end()) return;
  if (packet.is_atomic()) return answer_atomic(packet.psn, saved->value);
  if (has("duplicate-read-dropped")) return;
  answer_read(packet, packet.psn != saved->psn);
  if (has("duplicate-read-rewinds")) expected_ = (saved->psn + saved->packets) & psn_mask;
}

uint8_t Responder::check_form(const Packet& packet) const {
  const size_t size = packet.payload.size();
  const bool continues = opening_ && opening_->is_send() == packet.is_send();
  if (packet.is_first() ? opening_ && !has("first-restarts-message") : !continues) return invalid;
  if ((size + packet.pad) % 4 != 0 && !has("pad-count-unchecked")) return invalid;
  if ((packet.is_last() ? size > mtu_ : size != mtu_) && !has("mtu-unchecked")) return invalid;
  if (!packet.is_write() || !packet.is_last() || has("dma-length-unchecked")) return 0;
  const bool fits =
      packet.is_first() ? size == packet.length : received_ + size == opening_->length;
  return fits ? 0 : invalid;
}

uint8_t Responder::check_access(const Packet& packet) const {
  if (packet.length == 0 && !has("empty-write-needs-key")) return 0;
  const uint32_t key_bits = has("rkey-ignored") ? 0 : has("rkey-of-16-bits") ? 0xffff : ~0U;
  if (((packet.key ^ region_key) & key_bits) != 0) return denied;
  uint64_t offset = packet.address - region_address;
  if (has("address-of-32-bits")) offset &= 0xffffffff;
  const uint64_t size = memory_.size() - (has("last-byte-refused") ? 1 : 0);
  const uint64_t length = has("only-start-is-checked") ? 1 : packet.length;
  if (has("bounds-overflow"))
    return packet.address < region_address || packet.address + length > region_address + size
               ? denied
               : 0;
  if (offset > size || length > size - offset) return denied;
  return packet.is_atomic() && packet.address % 8 != 0 && !has("alignment-unchecked") ? invalid : 0;
}

uint8_t Responder::serve(const Packet& packet) {
  if (const uint8_t nak = check_form(packet)) return ++malformed, nak;
  const bool takes_receive = packet.is_send() ? packet.is_first() : packet.has_immediate();
  if (takes_receive && receives_left_ == 0 && !has("send-needs-no-receive")) return rnr;
  if (packet.is_first() && !packet.is_send()) {
    if (const uint8_t nak = check_access(packet)) return nak;
  }
  if (packet.is_first()) received_ = 0;
  if (packet.is_send() && received_ + packet.payload.size() > 3 * mtu_ && !has("receive-overrun"))
    return invalid;
  if (takes_receive && receives_left_ != 0) --receives_left_;

  if (packet.is_read()) {
    const uint32_t packets = packets_for(packet.length);
    const bool counts_late = has("counts-read-when-done");
    if (!counts_late) ++msn_;
    save({packet.psn, packets, 0});
    answer_read(packet, false);
    if (counts_late) ++msn_;
    advance(has("read-takes-one-psn") ? 1 : packets);
  } else if (packet.is_atomic()) {
    ++msn_;
    save({packet.psn, 1, apply_atomic(packet)});
    answer_atomic(packet.psn, saved_.back().value);
    advance(1);
  } else {
    place(packet);
  }
  return 0;
}

void Responder::place(const Packet& packet) {
  if (packet.is_first()) opening_ = packet;
  const uint64_t start = opening_->address + (has("packets-land-on-first") ? 0 : received_);
  const size_t count = packet.payload.size() + (has("padding-written") ? packet.pad : 0);
  for (size_t at = 0; packet.is_write() && at < count; ++at)
    byte_at(start + at) = at < packet.payload.size() ? packet.payload[at] : 0;
  received_ += static_cast<uint32_t>(packet.payload.size());
  if (packet.is_last() || has("msn-counts-packets")) ++msn_;
  if (packet.is_last()) opening_.reset();
  advance(1);
  if (!has("acks-every-packet") && !packet.asks) return;
  if (!packet.is_last() && has("ackreq-ignored-in-message")) return;
  if (!packet.is_write() || !has("write-answered-by-read-response")) return acknowledge(packet.psn);
  answers_.push_back(answer_frame(0x10, packet.psn, aeth(0)));
}

void Responder::answer_read(const Packet& packet, bool is_resumed) {
  if (has("read-answered-by-plain-ack")) return acknowledge(packet.psn);
  const uint32_t packets = packets_for(packet.length);
  for (uint32_t index = 0; index < packets; ++index) {
    const bool is_first = index == 0 && !(is_resumed && has("resumed-read-starts-in-middle"));
    const bool is_last = index + 1 == packets;
    uint8_t opcode = is_first ? (is_last ? 0x10 : 0x0d) : is_last ? 0x0f : 0x0e;
    if (packets > 1 && has("read-responses-all-middle")) opcode = 0x0e;
    Frame rest = opcode == 0x0e ? Frame() : aeth(0);
    const uint32_t size = std::min(mtu_, packet.length - index * mtu_);
    const uint64_t start = packet.address + (has("read-repeats-first-packet") ? 0 : index * mtu_);
    for (uint32_t at = 0; at < size; ++at) rest.push_back(byte_at(start + at));
    const uint32_t psn = packet.psn + (has("read-psn-stands-still") ? 0 : index);
    answers_.push_back(answer_frame(opcode, psn, rest, has("read-unpadded") ? 0 : -size & 3));
  }
  ends_in_ack_ = false;
}

uint64_t Responder::apply_atomic(const Packet& packet) {
  const auto byte = [&](int significance) -> uint8_t& {
    return byte_at(packet.address + (has("big-endian") ? 7 - significance : significance));
  };
  uint64_t old = 0;
  for (int at = 0; at < 8; ++at) old |= uint64_t{byte(at)} << 8 * at;
  const uint64_t compared = has("compare-of-32-bits") ? 0xffffffff : ~uint64_t{0};
  uint64_t value = ((old ^ packet.compare) & compared) == 0 ? packet.operand : old;
  if (packet.opcode == 0x14) value = old + packet.operand;
  if (packet.opcode == 0x14 && has("add-drops-carry"))
    value = ((old >> 32) + (packet.operand >> 32)) << 32 | (value & 0xffffffff);
  for (int at = 0; at < 8; ++at) byte(at) = static_cast<uint8_t>(value >> 8 * at);
  return packet.opcode == 0x14 && has("add-returns-sum") ? value : old;
}

void Responder::answer_atomic(uint32_t psn, uint64_t value) {
  Frame rest = aeth(0);
  put(rest, {{value, 8}});
  answers_.push_back(answer_frame(0x12, psn, rest));
  ends_in_ack_ = false;
}

void Responder::save(const Saved& saved) {
  saved_.push_back(saved);
  if (saved_.size() > (has("saves-only-the-latest") ? 1 : depth)) saved_.pop_front();
}

void Responder::advance(uint32_t count) {
  expected_ = (expected_ + count) & psn_mask;
  if (expected_ == 0 && has("wrap-skips-0")) expected_ = 1;
}

// A bug may let any address through.
uint8_t& Responder::byte_at(uint64_t address) {
  return memory_[((address - region_address) & 0xffffffff) % memory_.size()];
}

}  // namespace planted
