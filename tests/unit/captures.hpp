// Reads the frames of a capture.
#pragma once

#include <pcap/pcap.h>

#include <filesystem>
#include <memory>
#include <vector>

#include "tests/unit/catch.hpp"

namespace uroce::test {

inline const std::filesystem::path source_root = UROCE_SOURCE_DIR;

inline std::filesystem::path rxe_capture(const std::string& name) {
  return source_root / "tests/captures" / ("rxe-" + name + ".pcap");
}

inline std::vector<std::vector<uint8_t>> frames_of(const std::filesystem::path& file) {
  char error[PCAP_ERRBUF_SIZE];
  const std::unique_ptr<pcap_t, void (*)(pcap_t*)> capture(pcap_open_offline(file.c_str(), error),
                                                           pcap_close);
  REQUIRE(capture);
  std::vector<std::vector<uint8_t>> frames;
  pcap_pkthdr* header = nullptr;
  const uint8_t* data = nullptr;
  while (pcap_next_ex(capture.get(), &header, &data) == 1) {
    frames.emplace_back(data, data + header->caplen);
  }
  return frames;
}

}  // namespace uroce::test
