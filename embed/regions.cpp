#include "embed/regions.hpp"

#include "common/limits.hpp"
#include "nic/faults/rule.hpp"
#include "qp/static_keys.hpp"

namespace uroce::embed {

Zeros::Zeros(size_t size)
    : data_(static_cast<uint8_t*>(std::calloc(std::max<size_t>(size, 1), 1)), &std::free),
      size_(size) {
  if (!data_) reject("this machine cannot give it {} of memory", size_text(size));
}

Rkey Regions::add(const char* text) {
  const Settings settings(text, {"size", "addr", "rkey", "access"});
  const uint64_t size = settings.size("size", limits::static_region_bytes);
  const auto address = settings.number_or<uint64_t>("addr", 0, UINT64_MAX - (size - 1), 0x10000000);
  if (address % 8 != 0) settings.must_be("addr", "a multiple of 8");
  const Access access = qp::read_access(settings);
  Rkey key = settings.number_or("rkey", 0, UINT32_MAX, Rkey{});
  if (settings.has("rkey") && entries_.contains(key))
    reject("a region has the rkey {:#x} already", raw(key));
  while (!settings.has("rkey") && (raw(key) == 0 || entries_.contains(key)))
    key = Rkey{static_cast<uint32_t>(nic::scramble(draws_++))};

  Entry& entry = entries_.try_emplace(key, size).first->second;
  static_cast<mr::Grant&>(entry.region) = {
      .key = key,
      .access = access,
      .iova = address,
      .length = size,
      .place = {&memory_, reinterpret_cast<uint64_t>(entry.memory.bytes().data())}};
  entry.region.invalidatable = true;
  keys_.add(entry.region);
  return key;
}

MutableBytes Regions::range(Rkey key, uint64_t offset, uint64_t length) {
  const auto found = entries_.find(key);
  if (found == entries_.end())
    reject("no region has the rkey {:#x}. The rkeys are: {}", raw(key), keys_text());
  const MutableBytes all = found->second.memory.bytes();
  if (offset > all.size() || length > all.size() - offset) {
    reject("{} bytes at offset {} lie outside the region, which has {} bytes", length, offset,
           all.size());
  }
  return all.subspan(offset, length);
}

void Regions::revalidate() {
  for (auto& [key, entry] : entries_) entry.region.valid = true;
}

std::string Regions::keys_text() const {
  std::vector<std::string> keys;
  keys.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) keys.push_back(fmt::format("{:#x}", raw(key)));
  return keys.empty() ? "none" : excerpt(joined(keys));
}

}  // namespace uroce::embed
