// A virtual device's argument string, such as "net_memif0,role=server".
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace uroce::dpdk {

inline constexpr std::array<std::string_view, 7> virtual_drivers{
    "af_packet", "af_xdp", "memif", "null", "pcap", "ring", "tap"};

// The driver without its prefix or number: "memif".
std::string vdev_driver(const std::string& devargs);
std::optional<std::string> vdev_argument(const std::string& devargs, const std::string& key);
// Spells out a short name ("null"), and adds the arguments that uroce needs unless they are given.
std::string complete_vdev(const std::string& devargs);
// The size of a memif device's buffers, if it is the client, which chooses that.
std::optional<uint32_t> memif_client_buffer_bytes(const std::string& devargs);

}  // namespace uroce::dpdk
