// Brings links up and down through the NICs' CMs, as programs that use rdma_cm would. It checks
// that both sides agree on the terms, hear of each step once, and leave nothing behind.
#pragma once

#include "tests/sim/scenario.hpp"
#include "transport/cm/manager.hpp"

namespace uroce::sim {

class Connector {
 public:
  Connector(Scenario& scenario, Random& random);

  // The node's programs do what is due.
  void run(Time now, Node& node);
  void on_incident(const Incident& incident);
  // The program ends its connection, however far that has come.
  void hang_up(Time now, Side& side);

  Time deadline(const Node& node) const;
  bool is_done() const;

  uint64_t harm = 0;  // MADs that were lost, duplicated or delayed.

 private:
  enum class Stage : uint8_t { idle, asked, connecting, connected, leaving, time_wait, over };

  // A link's two parties are neighbours in `parties_`, and its service id is the passive's index.
  struct Party {
    Side* side;
    bool active;
    bool closes;   // It disconnects when all the link's work is done.
    bool rejects;  // Passive only.
    Duration delay;
    Time due = never;  // To connect, or to answer the request.
    Stage stage = Stage::idle;
    cm::Id id{};
  };

  static cm::Manager& manager_of(Node& node) { return node.host.agent().cm(); }
  // The active party connects once it has its path.
  static Time due(const Party& party) {
    return party.active && !party.side->path ? never : party.due;
  }
  const Party& peer_of(const Party& party) const { return parties_[index_of(party) ^ 1]; }
  size_t index_of(const Party& party) const { return &party - parties_.data(); }
  bool wants_to_leave(const Party& party) const;

  void take_output(Time now, Node& node);
  void on_request(Time now, Node& node, const cm::Event& event);
  void on_event(Time now, Party& party, cm::Event::Kind kind);
  void connect(Time now, Party& party);
  void answer(Time now, Party& party);
  void ready_qp(Party& party, QpState state);
  void leave(Time now, Party& party);
  void end(Time now, Party& party);

  Scenario& scenario_;
  std::vector<Party> parties_;
};

}  // namespace uroce::sim
