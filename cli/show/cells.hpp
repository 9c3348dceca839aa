// What the text of every report is made with. Each is made from its JSON.
#pragma once

#include <fmt/format.h>

#include "cli/actions.hpp"
#include "cli/client.hpp"
#include "cli/table.hpp"
#include "common/json.hpp"

namespace uroce::cli {

inline std::string cell(const Json& value) {
  if (value.is_null()) return "-";
  if (value.is_string()) return value;
  if (!value.is_array()) return value.dump();
  std::string text;
  for (const Json& item : value) text += (text.empty() ? "" : ",") + cell(item);
  return text.empty() ? "-" : text;
}

inline std::string hex(const Json& value) {
  return value.is_null() ? "-" : fmt::format("{:#x}", value.get<uint64_t>());
}

inline std::string label_of(const Json& qp) {
  return qp["name"].is_null() ? "pid " + cell(qp["pid"]) : cell(qp["name"]);
}

inline void print_line(const std::string& line) { std::puts(printable(line).c_str()); }

// Prints the JSON if that is what was asked for.
inline bool printed_json(const CommonFlags& common, const Json& value) {
  if (common.json) std::puts(json_text(value, 2).c_str());
  return common.json;
}

// A table of what belongs to devices. Among several, each row ends in its device.
class DeviceTable : public Table {
 public:
  DeviceTable(bool several, Row headings)
      : Table(with_device(several, std::move(headings), "Device")), several_(several) {}

  void add(const Json& entry, Row row) {
    const Json device = entry.value("devices", entry.value("device", Json()));
    Table::add(with_device(several_, std::move(row), cell(device)));
  }

 private:
  static Row with_device(bool several, Row row, const std::string& device) {
    if (several) row.push_back(device);
    return row;
  }

  bool several_;
};

}  // namespace uroce::cli
