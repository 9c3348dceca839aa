// A ConnectX with RoCE enabled takes UDP port 4791 in hardware, for every address, so those frames
// never reach the kernel's interface.
#include <fmt/format.h>

#include <fstream>

#include "cli/doctor/checks.hpp"
#include "emulator/net/netlink.hpp"

namespace uroce::cli::doctor {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> files_in(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder, absent), fs::directory_iterator()};
}

std::string name_behind(const fs::path& link) {
  std::error_code absent;
  return fs::read_symlink(link, absent).filename();
}

// With RoCE disabled, the card still has an RDMA device, but that has no GID table.
bool has_roce_enabled(const fs::path& card) {
  for (const fs::path& device : files_in(card / "infiniband")) {
    for (const fs::path& port : files_in(device / "ports")) {
      if (!files_in(port / "gids").empty()) return true;
    }
  }
  return false;
}

// As devlink names them. A VLAN or a bond has those of the interfaces below it.
void find_roce_cards(const fs::path& interface, std::vector<std::string>& cards) {
  const fs::path card = interface / "device";
  if (name_behind(card / "driver").starts_with("mlx5_core") && has_roce_enabled(card))
    cards.push_back(name_behind(card / "subsystem") + "/" + name_behind(card));
  for (const fs::path& file : files_in(interface)) {
    if (file.filename().string().starts_with("lower_")) find_roce_cards(file, cards);
  }
}

}  // namespace

std::optional<dpdk::Obstacle> check_connectx(const std::string& interface) {
  const auto link = Netlink().link(interface);
  const fs::path folder = fs::path("/sys/class/net") / interface;
  // /sys may be that of another network namespace, with another interface of this name.
  std::string address;
  std::ifstream(folder / "address") >> address;
  if (!link || address != link->mac.text()) return std::nullopt;
  std::vector<std::string> cards;
  find_roce_cards(folder, cards);
  if (cards.empty()) return std::nullopt;
  dpdk::Obstacle obstacle{
      interface +
          " is on a ConnectX with RoCE enabled. The card keeps UDP port 4791 for itself, so "
          "uroce gets no RoCE frame from it.",
      "disable the card's RoCE, as root. That ends its own RDMA, and the reload takes its "
      "interface down."};
  std::ranges::sort(cards);
  for (const std::string& card : cards) {
    obstacle.commands.push_back(fmt::format(
        "devlink dev param set {} name enable_roce value false cmode driverinit", card));
    obstacle.commands.push_back("devlink dev reload " + card);
  }
  return obstacle;
}

}  // namespace uroce::cli::doctor
