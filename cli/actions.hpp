// What each command of the CLI does. They throw std::invalid_argument for bad usage.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/daemon_names.hpp"
#include "emulator/faults/rule.hpp"

namespace uroce::cli {

struct CommonFlags {
  std::string socket;
  bool json = false;
};

// serve.cpp
struct ServeFlags {
  std::string config;
  std::optional<std::string> iface;
  std::optional<std::string> vdev;
  std::optional<std::string> pci;
  std::optional<std::string> link;
  std::vector<std::string> addresses;
  std::optional<unsigned> lcores;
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
  std::vector<FaultFields> faults;
  std::string seed;
  std::optional<std::string> capture;
};
// Returns, with an exit status, only if the command could not be started.
int run_command(const CommonFlags& common, const RunFlags& flags);
void show_variables(const CommonFlags& common, bool plain);

// faults.cpp
// From such as "drop psn=+3 try=1".
FaultFields fault_from_words(const std::string& text);
void add_fault(const CommonFlags& common, const FaultFields& fields);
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
void reset_qp(const CommonFlags& common, const std::string& name);

}  // namespace uroce::cli
