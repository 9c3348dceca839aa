// The regions of the config: memory of the daemon's own, or files that it maps.
#pragma once

#include <deque>
#include <map>

#include "common/fd.hpp"
#include "emulator/config/config.hpp"
#include "mr/local_memory.hpp"

namespace uroce::emulator {

struct StaticRegion {
  explicit StaticRegion(const RegionConfig& settings) : config(settings) {}

  // Each throws if the range lies outside the region, or its file has shrunk.
  std::vector<uint8_t> read(uint64_t offset, uint64_t length) const;
  void write(uint64_t offset, Bytes bytes) const;

  const RegionConfig& config;
  Mapping mapping;
  mr::Region region;
};

class StaticRegions {
 public:
  // Maps the plain regions, and checks that the files can be made. It changes no file.
  explicit StaticRegions(const std::vector<RegionConfig>& configs);
  // Creates or grows the files, and maps them.
  void open_files();

  mr::KeyTable& keys() { return keys_; }
  Pd pd(const std::string& name);
  const std::deque<StaticRegion>& all() const { return regions_; }
  bool has(const std::string& name) const { return by_name_.contains(name); }
  const StaticRegion& named(const std::string& name) const { return *by_name_.at(name); }
  // Undoes any Send with invalidate.
  void revalidate(Pd pd);

 private:
  mr::PlainMemory plain_memory_;
  mr::FileMemory file_memory_;
  std::deque<StaticRegion> regions_;
  std::map<std::string, const StaticRegion*> by_name_;
  std::map<std::string, Pd> pds_;
  mr::KeyTable keys_;
};

// Throws a UsageError unless `path` is, or could be created as, a writable file or folder.
void check_writable(const std::filesystem::path& path, std::filesystem::file_type type,
                    const std::string& origin);

}  // namespace uroce::emulator
