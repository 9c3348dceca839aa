// What the shim reads in the sysfs tree, besides the files that Linux has. Paths start in the
// folder of the view that a process is given.
#pragma once

namespace uroce::tree_layout {

// The view's DeviceSet, in decimal. 0 stands for the standing set.
constexpr const char* view_file = "/view";
// It exists if the machine's own RDMA devices are hidden.
constexpr const char* hides_host_file = "/hides_host";
// For getifaddrs(): on each line an interface's name, a space and an IP address.
constexpr const char* addresses_file = "/addresses";
// The file uverbsN in it holds its device's number.
constexpr const char* nodes_folder = "/dev/infiniband";

// uverbsN is the character device with this major number, and this minor number plus N.
constexpr unsigned uverbs_major = 231;
constexpr unsigned first_uverbs_minor = 192;

}  // namespace uroce::tree_layout
