// What each command of the CLI does. They throw std::invalid_argument for bad usage.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/daemon_names.hpp"
#include "dpdk/port_options.hpp"
#include "nic/faults/rule.hpp"

namespace uroce::cli {

struct CommonFlags {
  std::string socket;
  bool json = false;
  std::optional<std::string> device{};
};

// flags/. Returns the exit status.
int run_command_line(int argc, char** argv);

// Of each device's link to the switch.
struct LinkFlags {
  bool any() const { return rate || delay; }

  std::optional<std::string> rate;
  std::optional<std::string> delay;
};

// serve.cpp
// What the flags say of one device: a port's flag, and the --ip flags that follow it.
struct PortFlags {
  std::string flag{};  // Such as "--iface". Empty if only addresses are given.
  dpdk::PortKind kind{};
  std::string name{};
  std::vector<std::string> addresses{};
};
struct ServeFlags {
  std::string config;
  std::vector<PortFlags> ports;
  std::optional<unsigned> devices;
  LinkFlags link;
  std::optional<unsigned> lcores;
  std::optional<unsigned> time_scale;
  std::string poll;
  std::optional<std::string> metrics;
  std::vector<std::string> eal_arguments;
  bool on_demand = false;
};
void serve(const CommonFlags& common, const ServeFlags& flags);

// doctor.cpp. Returns the exit status. Given a `node`, it only opens that, and returns an errno.
int examine_machine(const CommonFlags& common, const ServeFlags& flags, const std::string& node);

// run.cpp
struct RunFlags {
  std::vector<std::string> command;
  std::optional<unsigned> devices;
  std::vector<std::string> only;
  LinkFlags link;
  std::vector<nic::FaultFields> faults;
  std::string seed;
  std::optional<std::string> capture;
};
// Returns, with an exit status, only if the command could not be started.
int run_command(const CommonFlags& common, const RunFlags& flags);
void show_variables(const CommonFlags& common, const RunFlags& flags, bool plain);

// devices.cpp. `change` is add, remove, down or up.
void change_device(const CommonFlags& common, const std::string& change);

// faults.cpp
// From such as "drop psn=+3 try=1".
nic::FaultFields fault_from_words(const std::string& text);
void add_fault(const CommonFlags& common, const nic::FaultFields& fields);
void show_faults(const CommonFlags& common);
void remove_faults(const CommonFlags& common, std::optional<uint32_t> id);

// show.cpp
void show_status(const CommonFlags& common);
void show_stats(const CommonFlags& common, bool watch);
void show_why(const CommonFlags& common, bool all, bool clear);
void show_reasons(const CommonFlags& common);

// capture.cpp
struct CaptureFlags {
  std::string file;
  std::vector<std::string> qps;
  std::vector<std::string> peers;
  uint32_t snap_length = 0;
  std::optional<int64_t> count;
};
void capture_frames(const CommonFlags& common, const CaptureFlags& flags);
// Leaves a process behind that writes the run's frames until this one ends.
void capture_run(const std::string& socket, uint32_t run, const std::string& file);

// explain.cpp
struct ExplainFlags {
  std::string file;
  std::optional<std::string> html;
  unsigned limit = 10;
  std::string icrc = "check";
  uint16_t port = 4791;
};
// Returns the exit status.
int explain_capture(const CommonFlags& common, const ExplainFlags& flags);

// targets.cpp
struct RegionFlags {
  std::string name;
  std::string offset = "0";
  std::string length;
  bool as_words = false;
  bool raw = false;
  std::optional<std::string> hex;
  std::optional<std::string> text;
  std::optional<std::string> file;
  std::vector<std::string> words;
};
void read_region(const CommonFlags& common, const RegionFlags& flags);
void write_region(const CommonFlags& common, const RegionFlags& flags);
struct TargetFlags {
  std::string name;
  std::vector<std::string> keys;  // Each is KEY=VALUE.
};
// `command` is such as "qp add".
void change_target(const CommonFlags& common, const std::string& command, const TargetFlags& flags);

// traffic.cpp. Both return the exit status.
struct PostFlags {
  std::string qp;
  std::string operation;
  std::map<std::string, std::string> numbers;  // By the flag's name.
  std::optional<std::string> hex;
  std::optional<std::string> file;
  uint64_t count = 1;
  bool raw = false;
};
int post_work(const CommonFlags& common, const PostFlags& flags);
struct ReceiveFlags {
  std::string qp;
  std::optional<uint64_t> count;
  std::optional<std::string> timeout;
  bool raw = false;
};
int receive_messages(const CommonFlags& common, const ReceiveFlags& flags);

}  // namespace uroce::cli
