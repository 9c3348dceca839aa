// The sysfs tree with several devices and views, beside a mock of the machine's own /sys.
#include "verbs/sysfs_tree.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "tests/unit/catch.hpp"

namespace uroce::test {
namespace {

namespace fs = std::filesystem;
using verbs::sysfs::first_line;
using FileNames = std::set<std::string>;

FileNames names_in(const fs::path& folder) {
  FileNames names;
  for (const fs::path& entry : fs::directory_iterator(folder)) names.insert(entry.filename());
  return names;
}

FileNames devices_in(const fs::path& view) { return names_in(view / "class/infiniband"); }

std::string whole_file(const fs::path& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

// Each regular file's inode, by its path.
std::map<fs::path, ino_t> inodes_in(const fs::path& folder) {
  std::map<fs::path, ino_t> inodes;
  for (const fs::path& entry : fs::recursive_directory_iterator(folder)) {
    struct stat status {};
    if (lstat(entry.c_str(), &status) == 0 && S_ISREG(status.st_mode))
      inodes[entry] = status.st_ino;
  }
  return inodes;
}

// It has mlx5_0 as uverbs1, and two NUMA nodes.
struct MockSys {
  static fs::path make_folder() {
    std::string name = fs::temp_directory_path() / "uroce-test-XXXXXX";
    REQUIRE(mkdtemp(name.data()) != nullptr);
    return name;
  }

  MockSys() {
    files.put("class/infiniband/mlx5_0/node_desc", "real");
    files.put("class/infiniband_verbs/abi_version", "6");
    files.put("class/infiniband_verbs/uverbs1/ibdev", "mlx5_0");
    files.put("bus/pci/devices/0000:3b:00.0/vendor", "0x15b3");
    files.put("devices/system/node/node1/cpulist", "4-7");
    files.put("devices/system/node/node1/cpumap", "f0");
  }

  verbs::sysfs::Files files{make_folder()};
};

struct Tree {
  Tree() { tree.set_standing(~DeviceSet{0}); }

  static verbs::PortInfo port_of(unsigned number) {
    const auto last = static_cast<uint8_t>(number + 1);
    const Mac mac{{2, 0, 0, 0, 0, last}};
    const std::string ip = number == 0 ? "127.0.0.1" : "127.1.0." + std::to_string(number);
    return {.guid = mac.eui64(),
            .up = true,
            .gids = {{Ip::link_local(mac), "lo"}, {*Ip::parse(ip), "lo"}}};
  }
  static verbs::DeviceInfo info_of(unsigned number) {
    return {number, "rxe" + std::to_string(number), "",
            "00ee:" + std::to_string(10 + number) + ":00.0", -1};
  }
  void add(unsigned count) {
    for (unsigned number = 0; number < count; ++number) tree.add(info_of(number), port_of(number));
  }
  fs::path device(const char* name) const { return tree.root() / "class/infiniband" / name; }

  MockSys host;
  verbs::SysfsTree tree{host.files.root().filename(), host.files.root()};
};

TEST_CASE_METHOD(Tree, "each device has a node of its own, which no device of the machine has") {
  add(2);
  const fs::path verbs = tree.root() / "class/infiniband_verbs";
  CHECK(devices_in(tree.root()) == FileNames{"mlx5_0", "rxe0", "rxe1"});
  CHECK(first_line(verbs / "uverbs0/ibdev") == "rxe0");
  CHECK(first_line(verbs / "uverbs1/ibdev") == "mlx5_0");
  CHECK(first_line(verbs / "uverbs2/ibdev") == "rxe1");
  CHECK(first_line(verbs / "uverbs2/dev") == "231:194");
  CHECK(names_in(tree.root() / "dev/infiniband") == FileNames{"rdma_cm", "uverbs0", "uverbs2"});
  CHECK(first_line(tree.root() / "dev/infiniband/uverbs2") == "1");
  CHECK(first_line(device("rxe1") / "node_guid") == "0000:00ff:fe00:0002");
}

TEST_CASE_METHOD(Tree, "a device is a PCI function, near the CPUs of its NUMA node") {
  add(1);
  tree.add({1, "near", "eth1", "0000:3b:00.0", 1}, port_of(1));
  const fs::path function = fs::canonical(device("near") / "device");
  CHECK(function.filename() == "0000:3b:00.0");
  CHECK(fs::read_symlink(device("near") / "device").filename() == "0000:3b:00.0");
  CHECK(fs::canonical(device("near")) == function / "infiniband/near");
  CHECK(first_line(function / "numa_node") == "1");
  CHECK(first_line(function / "local_cpulist") == "4-7");
  CHECK(first_line(function / "local_cpus") == "f0");
  CHECK(names_in(function / "net") == FileNames{"eth1"});
  CHECK(first_line(device("rxe0") / "device/local_cpulist").starts_with("0"));
  // The machine has a function at the other's address.
  CHECK(names_in(tree.root() / "bus/pci/devices") == FileNames{"00ee:10:00.0"});
}

TEST_CASE_METHOD(Tree, "a view follows its devices as they go and come back under another name") {
  add(3);
  const fs::path view = tree.folder_for({only_device(1) | only_device(3), true});
  CHECK(first_line(view / "view") == "10");
  CHECK(devices_in(view) == FileNames{"rxe1"});
  tree.remove(1);
  tree.set_counter(1, "counters/late", 1);
  CHECK(devices_in(view).empty());
  CHECK(names_in(view / "dev/infiniband") == FileNames{"rdma_cm"});
  CHECK(names_in(view / "class/infiniband_verbs") == FileNames{"abi_version"});
  CHECK(names_in(tree.root() / "devices") == FileNames{"0", "2"});
  tree.add({1, "again", "", "00ee:11:00.0", -1}, port_of(1));
  tree.add(info_of(3), port_of(3));
  CHECK(devices_in(view) == FileNames{"again", "rxe3"});
  CHECK(first_line(view / "class/infiniband_verbs/uverbs2/ibdev") == "again");
  CHECK(first_line(view / "class/infiniband/again/ports/1/state") == "4: ACTIVE");
}

TEST_CASE_METHOD(Tree, "only the views that name no device follow the standing set") {
  add(3);
  const fs::path standing = tree.folder_for({0, true});
  const fs::path fixed = tree.folder_for({only_device(2)});
  tree.set_standing(only_device(1));
  CHECK(tree.folder_for({}) == tree.root());
  CHECK(devices_in(tree.root()) == FileNames{"mlx5_0", "rxe1"});
  CHECK(devices_in(standing) == FileNames{"rxe1"});
  CHECK(devices_in(fixed) == FileNames{"mlx5_0", "rxe2"});
  CHECK(fs::exists(standing / "hides_host"));
  CHECK_FALSE(fs::exists(fixed / "hides_host"));
}

TEST_CASE_METHOD(Tree, "a device hides the machine's of the same name until it is removed") {
  tree.add({0, "mlx5_0", "", "00ee:01:00.0", -1}, port_of(0));
  CHECK(first_line(device("mlx5_0") / "node_desc") == "uroce");
  CHECK_FALSE(fs::exists(tree.root() / "class/infiniband_verbs/uverbs1"));
  tree.remove(0);
  CHECK(first_line(device("mlx5_0") / "node_desc") == "real");
  CHECK(fs::exists(tree.root() / "class/infiniband_verbs/uverbs1"));
}

TEST_CASE_METHOD(Tree, "the view that was asked for longest ago makes room") {
  const fs::path first = tree.folder_for({1});
  const fs::path second = tree.folder_for({2});
  for (DeviceSet set = 3; set <= verbs::SysfsTree::most_views; ++set) tree.folder_for({set});
  CHECK(tree.folder_for({1}) == first);
  tree.folder_for({1, true});
  CHECK(fs::exists(first));
  CHECK_FALSE(fs::exists(second));
  CHECK(names_in(tree.root() / "views").size() == verbs::SysfsTree::most_views);
  CHECK(first_line(tree.folder_for({2}) / "view") == "2");
}

TEST_CASE_METHOD(Tree, "a lone device lists no address for getifaddrs, unless it is a node") {
  add(2);
  CHECK(whole_file(tree.folder_for({1}) / "addresses") == "\n");
  CHECK(whole_file(tree.folder_for({1, true}) / "addresses") == "lo:0 127.0.0.1\n");
  CHECK(whole_file(tree.root() / "addresses") == "lo:0 127.0.0.1\nlo:1 127.1.0.1\n");
  tree.update(1, {.gids = {{*Ip::parse("10.0.0.1"), "eth0"}, {*Ip::parse("fd00::1"), ""}}});
  CHECK(whole_file(tree.root() / "addresses") == "lo:0 127.0.0.1\neth0 10.0.0.1\nrxe1 fd00::1\n");
}

TEST_CASE_METHOD(Tree, "an update replaces only the files that change, and none that shared them") {
  add(2);
  for (const unsigned number : {0, 1}) tree.set_counter(number, "counters/sent", 0);
  const auto before = inodes_in(tree.root());
  verbs::PortInfo down = port_of(0);
  down.up = false;
  tree.update(0, down);
  tree.set_counter(0, "counters/sent", 77);
  tree.set_counter(1, "counters/sent", 0);
  std::multiset<std::string> replaced;
  for (const auto& [path, inode] : inodes_in(tree.root())) {
    if (before.at(path) != inode) replaced.insert(path.filename());
  }
  CHECK(replaced == std::multiset<std::string>{"phys_state", "sent", "state"});
  CHECK(first_line(device("rxe0") / "ports/1/counters/sent") == "77");
  CHECK(first_line(device("rxe1") / "ports/1/counters/sent") == "0");
  CHECK(first_line(device("rxe1") / "ports/1/state") == "4: ACTIVE");
}

TEST_CASE_METHOD(Tree, "all the devices together take fewer than ten files each") {
  add(limits::devices);
  std::set<ino_t> files;
  for (const auto& [path, inode] : inodes_in(tree.root())) files.insert(inode);
  CHECK(files.size() < 10 * limits::devices);
  CHECK(devices_in(tree.folder_for({only_device(63), true})) == FileNames{"rxe63"});
}

TEST_CASE_METHOD(Tree, "a number that is not free, or a name that is a path, is refused") {
  add(1);
  CHECK_THROWS_AS(tree.add(info_of(0), {}), std::invalid_argument);
  CHECK_THROWS_AS(tree.add(info_of(limits::devices), {}), std::invalid_argument);
  CHECK_THROWS_AS(tree.add({1, "a/b", "", "00ee:01:00.0", -1}, {}), std::invalid_argument);
  CHECK_THROWS_AS(tree.add({1, "rxe1", "", "", -1}, {}), std::invalid_argument);
  CHECK(names_in(tree.root() / "devices") == FileNames{"0"});
}

}  // namespace
}  // namespace uroce::test
