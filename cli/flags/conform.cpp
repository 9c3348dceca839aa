// The flags of `uroce conform`.
#include "cli/conform.hpp"

#include "cli/flags/commands.hpp"

namespace uroce::cli {

void add_conform_command(Commands& commands) {
  const auto flags = std::make_shared<ConformFlags>();
  const auto lists = std::make_shared<bool>(false);
  CLI::App& command = commands.add(commands.app, "conform", "Test an RC responder, with no daemon",
                                   [&commands, flags, lists] {
                                     if (*lists) return list_conformance(commands.common.json);
                                     commands.status = run_conformance(commands.common, *flags);
                                   });
  const auto add = [&](const char* flag, const char* value, auto& target, const char* help) {
    return command.add_option(flag, target, help)->type_name(value);
  };
  add("--iface", "NAME", flags->iface, "The interface that leads to the responder");
  add("--ip", "CIDR", flags->ip, "The tester's address, which the interface need not have");
  add("--peer", "IP", flags->peer, "The responder's address");
  add("--peer-mac", "MAC", flags->peer_mac, "Its MAC address [ARP or ND asks]");
  add("--cm-port", "N", flags->cm_port, "Connect to this rdma_cm port");
  add("--qpn", "N", flags->qpn, "Without the CM: the tester's QP");
  add("--peer-qpn", "N", flags->peer_qpn, "The QP under test");
  add("--psn", "N", flags->psn, "The first PSN that it expects");
  add("--reset", "COMMAND", flags->reset, "Makes that QP as new; {psn} is the PSN to expect");
  add("--addr", "A", flags->address, "The start of a region, which is overwritten");
  add("--rkey", "K", flags->rkey, "Its rkey");
  add("--length", "N", flags->length, "Its whole length");
  add("--supports", "OPERATION,...", flags->supports,
      "Of write, read, send, fetch-add, compare-swap and imm [all]");
  add("--mtu", "N", flags->mtu, "The path MTU [1024]");
  add("--depth", "N", flags->depth, "Reads and atomics that it takes at once [1; by the CM, 4]");
  add("--receives", "N", flags->receives, "The receives that it posts, if it never posts more");
  add("--receive-size", "N", flags->receive_size, "The bytes in each [three MTUs or more]");
  add("--wrap-reach", "N", flags->wrap_reach, "The most requests spent to reach PSN 0 [4096]");
  add("--only", "NAME", flags->only, "Run only these cases or groups")->delimiter(',');
  add("--skip", "NAME", flags->skip, "Leave these out, such as malformed")->delimiter(',');
  add("--timeout", "TIME", flags->timeout, "The wait for an answer that is due [1s]");
  add("--quiet", "TIME", flags->quiet, "The least wait for one that must not come [10ms]");
  add("--pkey", "N", flags->pkey, "The P_Key [0xffff]");
  add("--seed", "N", flags->seed, "Of the payloads [random]");
  add("--junit", "FILE", flags->junit, "Also write the report as JUnit XML");
  add("--capture", "FILE", flags->capture, "Write the frames as pcapng");
  command.add_flag("--list", *lists, "Print the rules and their cases, and run nothing");
  command.footer(
      "It needs --iface, --ip, --peer, --addr, --rkey and --length, and either --cm-port or --qpn, "
      "--peer-qpn and --psn. Give Linux's rxe --skip malformed.");
}

}  // namespace uroce::cli
