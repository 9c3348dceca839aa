#include "dpdk/eal.hpp"

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_launch.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <stdexcept>

#include "dpdk/handover.hpp"
#include "dpdk/pci.hpp"

namespace uroce::dpdk {
namespace {

std::vector<std::string> allowed_cpus() {
  cpu_set_t set;
  CPU_ZERO(&set);
  sched_getaffinity(0, sizeof set, &set);
  std::vector<std::string> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(std::to_string(cpu));
  }
  return cpus;
}

// EAL pins every thread unless it is given a set. Pinned lcores take the highest CPUs.
std::string lcore_map(const EalOptions& options) {
  const std::vector<std::string> cpus = allowed_cpus();
  std::string all;
  for (const std::string& cpu : cpus) all += (all.empty() ? "" : ",") + cpu;
  const bool pin = options.pin && options.lcores <= cpus.size();
  std::string map = "0@(" + all + ")";
  for (unsigned lcore = 1; lcore <= options.lcores; ++lcore) {
    map += "," + std::to_string(lcore) + "@(" + (pin ? cpus[cpus.size() - lcore] : all) + ")";
  }
  return map;
}

bool has_flag(const EalOptions& options, std::initializer_list<std::string_view> flags) {
  return std::ranges::any_of(options.extra, [&](const std::string& arg) {
    return std::ranges::any_of(flags, [&](auto flag) { return arg.starts_with(flag); });
  });
}

// Names all that is missing at once, so that one round of fixes is enough.
void require_pci_set_up(const EalOptions& options) {
  if (options.pci.size() > RTE_MAX_ETHPORTS) {
    throw std::invalid_argument("DPDK is built for at most " + std::to_string(RTE_MAX_ETHPORTS) +
                                " ports in a process. Give the rest to another daemon");
  }
  std::string missing;
  const auto passes = [&](const std::optional<Obstacle>& obstacle) {
    if (obstacle) missing += "\n" + obstacle->text();
    return !obstacle;
  };
  std::string addresses;
  bool locks_buffers = false;
  for (const std::string& devargs : options.pci) {
    const PciDevice nic(devargs);
    if (addresses.find(nic.address()) != std::string::npos)
      throw std::invalid_argument(nic.address() + " cannot be the port of two devices");
    addresses += (addresses.empty() ? "" : " and ") + nic.address();
    const std::optional<Obstacle> unbound = nic.check_binding();
    if (unbound && has_only_virtual_drivers()) throw std::runtime_error(unbound->text());
    if (passes(unbound)) passes(nic.check_access());
    locks_buffers |= nic.uses_iommu();
  }
  if (locks_buffers) passes(check_memlock(options.megabytes));
  if (!has_flag(options, {"--no-huge"})) passes(check_hugepages(options.megabytes));
  if (!missing.empty()) throw std::runtime_error("cannot open " + addresses + "." + missing);
}

std::vector<std::string> arguments(const EalOptions& options) {
  std::vector<std::string> args{"uroce", "--no-telemetry"};
  const auto given = [&](std::initializer_list<std::string_view> flags) {
    return has_flag(options, flags);
  };
  const auto add = [&](std::initializer_list<std::string> more) { args.insert(args.end(), more); };
  if (!given({"--log-level"})) add({"--log-level=*:error"});
  if (!given({"-l", "-c", "--lcores"})) add({"--lcores", lcore_map(options)});
  if (options.pci.empty() && !given({"--no-pci"})) add({"--no-pci"});
  for (const std::string& devargs : options.pci) add({"-a", devargs});
  const bool hugepages = !options.pci.empty() || given({"--huge", "--in-memory", "--socket-mem"});
  if (hugepages && !given({"--no-huge"})) {
    if (!given({"--in-memory"})) add({"--in-memory"});
  } else {
    add({"--no-huge", "--no-shconf"});
    if (!given({"-m"})) add({"-m", std::to_string(options.megabytes)});
  }
  args.insert(args.end(), options.extra.begin(), options.extra.end());
  return args;
}

// Under `unshare -Ur` EAL cannot make its folder in /var/run, and under `ulimit -f` it cannot put
// its memory in a file. We never have it use either.
bool is_harmless(std::string_view line) {
  return line.starts_with("EAL: Error creating '") ||
         line.starts_with("EAL: Cannot resize memfd") ||
         line.starts_with("EAL: Falling back to anonymous map");
}

// As the end of a sentence about a failure to start. Empty if there is no limit.
std::string address_limit_hint(size_t megabytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return "";
  return ". It maps " + std::to_string(megabytes) +
         " MiB, and `ulimit -v` gives the whole daemon " + std::to_string(limit.rlim_cur >> 20) +
         " MiB";
}

void send_log_to(const std::function<void(std::string_view)>& log) {
  static std::function<void(std::string_view)> sink;  // DPDK's threads may log until exit.
  sink = log;
  cookie_io_functions_t functions{};
  functions.write = [](void*, const char* text, size_t size) {
    std::string_view line(text, size);
    while (line.ends_with('\n')) line.remove_suffix(1);
    if (!line.empty() && !is_harmless(line)) sink(line);
    return static_cast<ssize_t>(size);
  };
  rte_openlog_stream(fopencookie(nullptr, "w", functions));
}

}  // namespace

// linked_in.cpp has the other definition.
[[gnu::weak]] bool has_only_virtual_drivers() { return false; }

Eal::Eal(EalOptions options) : options_(std::move(options)) {
  // A plug-in would bring a second EAL with it.
  if (has_only_virtual_drivers() && has_flag(options_, {"-d"})) {
    throw std::invalid_argument(
        "EAL's -d loads a driver, and the portable archive's uroce can load none. Use the Debian "
        "package, or a build from source");
  }
  if (!options_.pci.empty()) require_pci_set_up(options_);
  if (options_.log) send_log_to(options_.log);
  std::vector<std::string> args = arguments(options_);
  std::vector<char*> argv(args.size());
  std::ranges::transform(args, argv.begin(), [](std::string& arg) { return arg.data(); });
  if (rte_eal_init(static_cast<int>(argv.size()), argv.data()) < 0) {
    const int error = rte_errno;
    const std::string message = std::string("DPDK did not start: ") + rte_strerror(error);
    if (error == EINVAL && !options_.extra.empty()) {
      throw std::invalid_argument(message + ". Check the EAL arguments after --");
    }
    throw std::runtime_error(message + address_limit_hint(options_.megabytes));
  }
  if (rte_lcore_count() != options_.lcores + 1) {
    throw std::invalid_argument(
        "the EAL arguments must name " + std::to_string(options_.lcores + 1) +
        " lcores: one for the control thread, and one for each of --lcores");
  }
}

Eal::~Eal() { rte_eal_cleanup(); }

void Eal::launch(std::function<void(unsigned)> body) {
  body_ = std::move(body);
  const auto entry = [](void* self) {
    unsigned index = 0;
    for (unsigned id = rte_get_next_lcore(-1U, 1, 0); id != rte_lcore_id();
         id = rte_get_next_lcore(id, 1, 0)) {
      ++index;
    }
    note_taken(self);
    static_cast<Eal*>(self)->body_(index);
    note_given(self);
    return 0;
  };
  note_given(this);
  rte_eal_mp_remote_launch(entry, this, SKIP_MAIN);
}

void Eal::join() {
  rte_eal_mp_wait_lcore();
  note_taken(this);
}

}  // namespace uroce::dpdk
