#include "explain/reader.hpp"

#include <fmt/format.h>
#include <pcap/pcap.h>
#include <zlib.h>

#include <algorithm>
#include <string_view>

#include "transport/wire/inet.hpp"

namespace uroce::explain {
namespace {

constexpr unsigned buffer_bytes = 1U << 17;

// zlib passes through what is not gzip, and neither it nor libpcap seeks, so pipes work.
ssize_t read_stream(void* stream, char* buffer, size_t size) {
  return gzread(static_cast<gzFile>(stream), buffer,
                static_cast<unsigned>(std::min<size_t>(size, buffer_bytes)));
}

std::optional<size_t> link_header_bytes(int link_type) {
  switch (link_type) {
    case DLT_EN10MB: return wire::ethernet_bytes;
    case DLT_LINUX_SLL: return 16;
    case DLT_LINUX_SLL2: return 20;
    case DLT_NULL:
    case DLT_LOOP: return 4;
    case DLT_RAW:
    case DLT_IPV4:
    case DLT_IPV6: return 0;
    default: return std::nullopt;
  }
}

bool is_vlan_tag(uint16_t type) {
  return type == wire::ether_type::vlan || type == 0x88a8 || type == 0x9100;
}

}  // namespace

std::string FrameNumber::text() const {
  return segment == 0 ? std::to_string(frame) : fmt::format("{}.{}", frame, segment);
}

Reader::Reader(Fd file) : stream_(gzdopen(file.get(), "rb"), gzclose), pcap_(nullptr, pcap_close) {
  if (!stream_) throw std::bad_alloc();
  file.release();
  gzbuffer(stream_.get(), buffer_bytes);
  FILE* plain = fopencookie(stream_.get(), "r", {.read = read_stream});
  if (plain == nullptr) throw std::bad_alloc();
  char error[PCAP_ERRBUF_SIZE] = "";
  pcap_.reset(pcap_fopen_offline_with_tstamp_precision(plain, PCAP_TSTAMP_PRECISION_NANO, error));
  if (!pcap_) {
    std::fclose(plain);
    throw std::invalid_argument(fmt::format("not a pcap or pcapng capture ({})", error));
  }
  link_type_ = pcap_datalink(pcap_.get());
  if (!link_header_bytes(link_type_)) {
    throw std::invalid_argument(
        fmt::format("its link type is {}; only Ethernet, Linux cooked and raw IP can be read",
                    pcap_datalink_val_to_description_or_dlt(link_type_)));
  }
}

std::optional<Record> Reader::next() {
  pcap_pkthdr* header = nullptr;
  const uint8_t* data = nullptr;
  const int result = pcap_next_ex(pcap_.get(), &header, &data);
  if (result != 1) {
    int stream_error = Z_OK;
    gzerror(stream_.get(), &stream_error);
    const std::string_view error = result == PCAP_ERROR ? pcap_geterr(pcap_.get()) : "";
    if (error.starts_with("an interface has")) {
      throw std::invalid_argument(fmt::format(
          "the capture's interfaces differ in link type or snap length ({}). Take one at a time: "
          "tshark -r FILE -Y frame.interface_id==0 -F pcap -w - | uroce explain -",
          error));
    }
    if (result == PCAP_ERROR || stream_error != Z_OK) {
      warning_ = fmt::format("The file is truncated or unreadable after frame {} ({}).", frames_,
                             stream_error != Z_OK ? "its stream ends early or is damaged" : error);
    }
    return std::nullopt;
  }
  // Unsigned, and then limited, so that no timestamp can overflow a difference.
  constexpr Nanoseconds longest = Nanoseconds{1} << 61;
  const uint64_t time = static_cast<uint64_t>(header->ts.tv_sec) * 1'000'000'000 +
                        static_cast<uint64_t>(header->ts.tv_usec);
  if (frames_ == 0) start_ = time;
  Record record{.number = {++frames_},
                .time = std::clamp(static_cast<Nanoseconds>(time - start_), -longest, longest),
                .bytes = {data, header->caplen},
                .missing = header->len - std::min(header->len, header->caplen)};
  strip_link_header(record);
  return record;
}

void Reader::strip_link_header(Record& record) const {
  const Bytes frame = record.bytes;
  size_t length = link_header_bytes(link_type_).value_or(0);
  if (frame.size() <= length) return;
  uint16_t type = 0;
  if (link_type_ == DLT_EN10MB || link_type_ == DLT_LINUX_SLL) {
    type = load_be16(&frame[length - 2]);
  } else if (link_type_ == DLT_LINUX_SLL2) {
    type = load_be16(frame.data());
  } else {
    type = frame[length] >> 4 == 6 ? wire::ether_type::ipv6 : wire::ether_type::ipv4;
  }
  for (; is_vlan_tag(type) && frame.size() >= length + wire::vlan_bytes; length += wire::vlan_bytes)
    type = load_be16(&frame[length + 2]);
  if (link_type_ == DLT_LINUX_SLL || link_type_ == DLT_LINUX_SLL2) {
    record.place =
        std::hash<std::string_view>{}({reinterpret_cast<const char*>(frame.data()), length});
    record.names_interface = link_type_ == DLT_LINUX_SLL2;
  }
  record.ether_type = type;
  record.bytes = frame.subspan(length);
}

}  // namespace uroce::explain
