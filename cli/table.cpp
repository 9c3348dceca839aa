#include "cli/table.hpp"

#include <algorithm>
#include <cstdio>

namespace uroce::cli {

void Table::print(bool spaced) const {
  if (rows_.size() == 1) return;
  std::vector<size_t> widths(rows_[0].size());
  for (const Row& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  if (spaced) std::puts("");
  for (const Row& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      line += row[i] + std::string(widths[i] - row[i].size() + 2, ' ');
    line.erase(line.find_last_not_of(' ') + 1);
    std::puts(printable(line).c_str());
  }
}

}  // namespace uroce::cli
