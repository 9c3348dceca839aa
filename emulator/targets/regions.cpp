#include "emulator/targets/regions.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <random>

#include "common/values.hpp"

namespace uroce::emulator {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t first_chosen_address = 0x10000000;
constexpr uint64_t address_step = 0x10000000;

fs::path existing_part(fs::path path) {
  std::error_code error;
  while (!fs::exists(path, error) && path.has_relative_path()) path = path.parent_path();
  return path;
}

void check_file(const RegionConfig& config) {
  check_writable(config.file, fs::file_type::regular, config.file_origin);
  std::error_code error;
  const uint64_t present = fs::exists(config.file, error) ? fs::file_size(config.file, error) : 0;
  const uint64_t available = fs::space(existing_part(config.file), error).available;
  if (config.size > present && config.size - present > available) {
    throw UsageError(config.origin, "the region is too large: " + config.file.string() + " needs " +
                                        size_text(config.size) + ", and its file system has " +
                                        std::to_string(available >> 20) + " MiB free");
  }
}

void place(StaticRegion& region, mr::Memory& memory, int fd) {
  region.mapping = Mapping(region.config.size, fd);
  region.region.place = {&memory, reinterpret_cast<uint64_t>(region.mapping.data())};
}

void check_range(const StaticRegion& region, uint64_t offset, uint64_t length) {
  if (offset > region.config.size || length > region.config.size - offset) {
    throw UsageError(std::to_string(length) + " bytes at offset " + std::to_string(offset) +
                     " lie outside \"" + region.config.name + "\", which has " +
                     std::to_string(region.config.size) + " bytes");
  }
}

void copy(const StaticRegion& region, mr::Direction direction, uint64_t offset, iovec buffer) {
  const iovec range{region.mapping.data() + offset, buffer.iov_len};
  if (region.region.place.memory->copy(direction, {&buffer, 1}, {&range, 1}) != buffer.iov_len) {
    throw std::runtime_error(region.config.file.string() +
                             " has shrunk, or its file system is full");
  }
}

}  // namespace

void check_writable(const fs::path& path, fs::file_type type, const std::string& origin) {
  const fs::path existing = existing_part(path);
  const fs::file_type wanted = existing == path ? type : fs::file_type::directory;
  std::error_code error;
  if (fs::status(existing, error).type() != wanted) {
    throw UsageError(origin, existing.string() + " is not a " +
                                 (wanted == fs::file_type::directory ? "folder" : "regular file"));
  }
  if (access(existing.c_str(), R_OK | W_OK) != 0) {
    throw UsageError(origin, "cannot write to " + existing.string() + ": " + std::strerror(errno));
  }
}

std::vector<uint8_t> StaticRegion::read(uint64_t offset, uint64_t length) const {
  check_range(*this, offset, length);
  std::vector<uint8_t> bytes(length);
  copy(*this, mr::Direction::read, offset, {bytes.data(), bytes.size()});
  return bytes;
}

void StaticRegion::write(uint64_t offset, Bytes bytes) const {
  check_range(*this, offset, bytes.size());
  copy(*this, mr::Direction::write, offset, {const_cast<uint8_t*>(bytes.data()), bytes.size()});
}

StaticRegions::StaticRegions(const std::vector<RegionConfig>& configs, unsigned lcores,
                             mr::Errands& persister)
    : persister_(persister), keys_(lcores), next_address_(first_chosen_address) {
  for (const RegionConfig& config : configs) {
    if (config.rkey) key_indexes_.insert(mr::KeyTable::index_of(*config.rkey));
  }
  for (const RegionConfig& config : configs) {
    const std::shared_ptr<StaticRegion> entry = make(config);
    for (mr::KeyTable& table : keys_) table.add(entry->region);
    insert(entry);
  }
}

std::shared_ptr<StaticRegion> StaticRegions::make(const RegionConfig& config) {
  auto entry = std::make_shared<StaticRegion>(config);
  Rkey key = config.rkey.value_or(Rkey{});
  while (!config.rkey && key_indexes_.contains(mr::KeyTable::index_of(key)))
    key = Rkey{std::random_device{}()};
  static_cast<mr::Grant&>(entry->region) = {key, pd(config.pd), config.access,
                                            config.address.value_or(next_address_), config.size};
  entry->region.invalidatable = true;
  if (!config.file.empty()) {
    check_file(config);
    return entry;
  }
  try {
    place(*entry, plain_memory_, -1);
  } catch (const std::system_error&) {
    throw UsageError(config.origin, "the region is too large: this machine cannot give it " +
                                        size_text(config.size) +
                                        " of memory. Make it smaller, or back it with a file");
  }
  return entry;
}

void StaticRegions::insert(const std::shared_ptr<StaticRegion>& entry) {
  next_address_ += (entry->config.size + address_step - 1) / address_step * address_step;
  key_indexes_.insert(mr::KeyTable::index_of(entry->region.key));
  by_name_[entry->config.name] = entry.get();
  regions_.push_back(entry);
}

void StaticRegions::open_files() {
  for (const auto& entry : regions_) open_file(*entry);
}

void StaticRegions::open_file(StaticRegion& entry) {
  const fs::path& path = entry.config.file;
  if (path.empty()) return;
  fs::create_directories(path.parent_path());
  const Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) throw_errno("cannot open " + path.string());
  const auto size = static_cast<off_t>(entry.config.size);
  if (status.st_size < size && ftruncate(file.get(), size) != 0)
    throw_errno("cannot grow " + path.string());
  place(entry, file_memory_, file.get());
  entry.region.persister = &persister_;
}

std::shared_ptr<StaticRegion> StaticRegions::add(const RegionConfig& config) {
  for (const auto& other : regions_) {
    if (other->region.key == config.rkey)
      throw UsageError(config.origin, "the region \"" + other->config.name + "\" has that rkey");
  }
  std::shared_ptr<StaticRegion> entry = make(config);
  open_file(*entry);
  insert(entry);
  return entry;
}

std::shared_ptr<StaticRegion> StaticRegions::remove(const std::string& name) {
  const auto found =
      std::ranges::find(regions_, by_name_.at(name), [](const auto& entry) { return entry.get(); });
  std::shared_ptr<StaticRegion> entry = *found;
  regions_.erase(found);
  by_name_.erase(name);
  return entry;
}

Pd StaticRegions::pd(const std::string& name) {
  return pds_.try_emplace(name, Pd{static_cast<uint32_t>(pds_.size())}).first->second;
}

void StaticRegions::revalidate(Pd pd) {
  for (const auto& entry : regions_) {
    if (entry->region.pd == pd) entry->region.valid = true;
  }
}

}  // namespace uroce::emulator
