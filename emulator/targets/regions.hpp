// The static regions: memory of the daemon's own, or files that it maps.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "common/fd.hpp"
#include "emulator/config/config.hpp"
#include "mr/local_memory.hpp"

namespace uroce::emulator {

struct StaticRegion {
  explicit StaticRegion(RegionConfig settings) : config(std::move(settings)) {}

  // Each throws if the range lies outside the region, or its file has shrunk.
  std::vector<uint8_t> read(uint64_t offset, uint64_t length) const;
  void write(uint64_t offset, Bytes bytes) const;

  const RegionConfig config;
  Mapping mapping;
  mr::Region region;
};

class StaticRegions {
 public:
  // Maps the plain regions, and checks that the files can be made. It changes no file.
  StaticRegions(const std::vector<RegionConfig>& configs, unsigned lcores, mr::Errands& persister);
  // Creates or grows the files, and maps them.
  void open_files();

  // These two leave the key tables to the caller.
  std::shared_ptr<StaticRegion> add(const RegionConfig& config);
  std::shared_ptr<StaticRegion> remove(const std::string& name);

  // Each lcore has a table of its own, which only it changes once it runs.
  mr::KeyTable& keys(unsigned lcore) { return keys_[lcore]; }
  Pd pd(const std::string& name);
  const std::vector<std::shared_ptr<StaticRegion>>& all() const { return regions_; }
  bool has(const std::string& name) const { return by_name_.contains(name); }
  const StaticRegion& named(const std::string& name) const { return *by_name_.at(name); }
  // Undoes any Send with invalidate.
  void revalidate(Pd pd);

 private:
  std::shared_ptr<StaticRegion> make(const RegionConfig& config);
  void open_file(StaticRegion& entry);
  void insert(const std::shared_ptr<StaticRegion>& entry);

  mr::Errands& persister_;
  mr::PlainMemory plain_memory_;
  mr::FileMemory file_memory_;
  std::vector<std::shared_ptr<StaticRegion>> regions_;
  std::map<std::string, const StaticRegion*> by_name_;
  std::map<std::string, Pd> pds_;
  std::deque<mr::KeyTable> keys_;
  std::set<uint32_t> key_indexes_{
      0};  // No chosen key shares its index with one that was ever used.
  uint64_t next_address_;
};

// Throws a UsageError unless `path` is, or could be created as, a writable file or folder.
void check_writable(const std::filesystem::path& path, std::filesystem::file_type type,
                    const std::string& origin);

}  // namespace uroce::emulator
