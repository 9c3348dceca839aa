#include "explain/input/formats.hpp"

#include <fmt/format.h>
#include <pcap/pcap.h>
#include <zlib.h>

#include <algorithm>

#include "explain/input/unwrapper.hpp"

namespace uroce::explain {
namespace {

constexpr unsigned zlib_buffer_bytes = 1U << 17;
constexpr uint64_t one_second = 1'000'000'000;

class Pcap final : public Format {
 public:
  explicit Pcap(ByteSource& source) : source_(source), pcap_(nullptr, pcap_close) {
    const auto read = [](void* from, char* buffer, size_t size) {
      return static_cast<ssize_t>(
          static_cast<ByteSource*>(from)->read({reinterpret_cast<uint8_t*>(buffer), size}));
    };
    FILE* plain = fopencookie(&source, "r", {.read = read});
    if (plain == nullptr) throw std::bad_alloc();
    char error[PCAP_ERRBUF_SIZE] = "";
    pcap_.reset(pcap_fopen_offline_with_tstamp_precision(plain, PCAP_TSTAMP_PRECISION_NANO, error));
    if (!pcap_) {
      std::fclose(plain);
      throw std::invalid_argument(fmt::format("not a pcap or pcapng capture ({})", error));
    }
    const int type = pcap_datalink(pcap_.get());
    link_ = type == DLT_RAW ? LinkType::raw_ip : static_cast<LinkType>(type);
    if (!can_unwrap(link_)) {
      throw std::invalid_argument(
          fmt::format("its link type is {}; only Ethernet, Linux cooked, raw IP, InfiniBand and "
                      "ERF can be read",
                      pcap_datalink_val_to_description_or_dlt(type)));
    }
  }

  std::optional<CapturedFrame> next() override {
    pcap_pkthdr* header = nullptr;
    const uint8_t* data = nullptr;
    const int result = pcap_next_ex(pcap_.get(), &header, &data);
    if (result != 1) {
      source_.check();
      if (result != PCAP_ERROR) return std::nullopt;
      throw FileBreak(pcap_geterr(pcap_.get()), std::feof(pcap_file(pcap_.get())) != 0);
    }
    const uint64_t time = static_cast<uint64_t>(header->ts.tv_sec) * one_second +
                          static_cast<uint64_t>(header->ts.tv_usec);
    return CapturedFrame{.time = static_cast<Nanoseconds>(time),
                         .link = link_,
                         .bytes = {data, header->caplen},
                         .missing = header->len - std::min(header->len, header->caplen)};
  }

 private:
  ByteSource& source_;
  std::unique_ptr<pcap, void (*)(pcap*)> pcap_;
  LinkType link_{};
};

class Erf final : public Format {
 public:
  explicit Erf(ByteSource& source) : source_(source) {}

  std::optional<CapturedFrame> next() override {
    constexpr uint8_t padding = 48;
    do {
      record_.resize(erf_header_bytes);
      if (!source_.read_or_end(record_)) return std::nullopt;
      const size_t length = load_be16(&record_[10]);
      if (length < erf_header_bytes)
        throw FileBreak(fmt::format("an ERF record has the length {}", length), false);
      record_.resize(length);
      source_.read_all(MutableBytes(record_).subspan(erf_header_bytes));
    } while ((record_[8] & 0x7f) == padding);
    // Seconds, and a binary fraction.
    const uint64_t time = load<uint32_t>(&record_[4]) * one_second +
                          (load<uint32_t>(record_.data()) * one_second >> 32);
    return CapturedFrame{
        .time = static_cast<Nanoseconds>(time), .link = LinkType::erf, .bytes = record_};
  }

 private:
  ByteSource& source_;
  std::vector<uint8_t> record_;
};

}  // namespace

// zlib passes through what is not gzip.
ByteSource::ByteSource(Fd file) : stream_(gzdopen(file.get(), "rb"), gzclose) {
  if (!stream_) throw std::bad_alloc();
  file.release();
  gzbuffer(stream_.get(), zlib_buffer_bytes);
}

Bytes ByteSource::peek(size_t count) {
  std::vector<uint8_t> start(count);
  start.resize(read(start));
  return peeked_ = std::move(start);
}

size_t ByteSource::read(MutableBytes into) {
  const size_t again = std::min(into.size(), peeked_.size());
  std::copy_n(peeked_.begin(), again, into.begin());
  peeked_.erase(peeked_.begin(), peeked_.begin() + static_cast<ptrdiff_t>(again));
  into = into.subspan(again);
  return again + (into.empty() ? 0 : gzfread(into.data(), 1, into.size(), stream_.get()));
}

bool ByteSource::read_or_end(MutableBytes into) {
  const size_t count = read(into);
  if (count == into.size()) return true;
  check();
  if (count != 0) throw FileBreak("it ends within a record", true);
  return false;
}

void ByteSource::read_all(MutableBytes into) {
  if (!read_or_end(into)) throw FileBreak("it ends within a record", true);
}

void ByteSource::check() const {
  int error = Z_OK;
  gzerror(stream_.get(), &error);
  if (error == Z_BUF_ERROR) throw FileBreak("its gzip stream ends early", true);
  if (error == Z_ERRNO) throw FileBreak(std::strerror(errno), false);
  if (error != Z_OK) throw FileBreak("its gzip stream is damaged", false);
}

std::unique_ptr<Format> open_pcap(ByteSource& source) { return std::make_unique<Pcap>(source); }

std::unique_ptr<Format> open_erf(ByteSource& source, Bytes start) {
  constexpr uint8_t link_control = 25;
  constexpr uint8_t metadata = 27;
  if (start.size() < erf_header_bytes) return nullptr;
  const uint8_t type = start[8] & 0x7f;
  const bool is_known =
      erf_content(type) != content::unknown || type == link_control || type == metadata;
  if (!is_known || load_be16(&start[10]) <= erf_header_bytes || load_be16(&start[14]) == 0)
    return nullptr;
  return std::make_unique<Erf>(source);
}

}  // namespace uroce::explain
