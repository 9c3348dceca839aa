// The device's limits. docs/limits.md says what happens when each is reached.
#pragma once

#include <cstddef>
#include <cstdint>

namespace uroce::limits {

constexpr uint32_t message_bytes = 1U << 31;
constexpr uint32_t mtu = 4096;
constexpr uint32_t posted_bytes = 64U << 20;  // A message that a static QP posts or keeps.
constexpr uint32_t header_bytes = 84;         // Of an IP packet, at most. XRC may have 4 more.
constexpr uint32_t link_mtu = 4200;           // Room for the largest packet.
constexpr uint32_t frame_bytes = 4352;        // Any frame at the largest MTU, with room to spare.
constexpr uint32_t rd_atomic = 128;
constexpr uint32_t devices = 64;
constexpr uint32_t lcores = 16;
constexpr uint32_t gids = 32;
constexpr size_t faults = 64;  // For each user.

// The config.
constexpr size_t config_bytes = 16U << 20;
constexpr size_t config_depth = 16;  // Parts of a key, and brackets within brackets.
constexpr size_t config_tables = 65536;
constexpr size_t static_qps = 16384;
constexpr size_t static_regions = 16384;
constexpr uint64_t static_region_bytes = uint64_t{1} << 40;

// One verbs object.
constexpr uint32_t sges = 32;
constexpr uint32_t inline_bytes = 512;
constexpr uint32_t queue_depth = 1U << 20;
constexpr uint32_t cq_depth = (1U << 22) - 1;

// A QP's rate limit, in kilobits a second.
constexpr uint32_t least_rate_limit = 1'000;
constexpr uint32_t most_rate_limit = 400'000'000;

constexpr unsigned time_scale = 1'000'000;

// One verbs context.
constexpr uint32_t objects = 32768;        // Of each kind: PDs, AHs, CQs, QPs, SRQs.
constexpr uint32_t keys = 1U << 19;        // Regions, and as many windows.
constexpr size_t altered_runs = 1U << 20;  // Of released or protected pages, in all regions.
constexpr uint32_t completion_channels = 1024;
constexpr uint32_t multicast_groups = 8192;
constexpr uint32_t qps_per_group = 56;
constexpr uint32_t completion_vectors = 16;
constexpr uint32_t errands = 256;  // Page faults and persistent Flushes under way at once.
constexpr uint64_t device_memory_bytes = 256U << 10;
constexpr uint64_t ring_bytes = uint64_t{16} << 30;

// The most packets that are kept unacknowledged, by one QP and to one peer. Read responses count.
constexpr uint32_t qp_window = 128;
constexpr uint32_t peer_window = 192;
// A socket's buffer holds bytes and not frames, so there smaller packets get up to so many times
// more.
constexpr uint32_t window_scale = 4;
constexpr uint32_t long_window = 8192;  // By one QP, with those that a long link holds.
constexpr uint32_t works_under_way = 1024;

// Packets that came after a gap or wait for memory: how far ahead they may be, and how many a
// device keeps on an lcore.
constexpr uint32_t kept_by_qp = long_window;
constexpr uint32_t kept_by_lcore = 2 * kept_by_qp;

}  // namespace uroce::limits
