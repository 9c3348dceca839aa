// What an RC responder owes its peer, sent in PSN order as there is room: the responses to
// Reads and atomics, which are also kept for duplicates, and then at most one ACK or NAK.
#pragma once

#include <boost/circular_buffer.hpp>

#include "transport/burst.hpp"

namespace uroce::transport {

class Responses {
 public:
  // A Read whose key stopped being good while it was being answered.
  struct Lapse {
    Refusal refusal;
    Psn psn;
  };

  Responses(QpContext& context, mr::CopyStream& stream) : context_(context), stream_(stream) {}

  void set_depth(uint32_t depth);
  void clear();
  // Forgets the requests from `psn` on, and what is owed from `refused` on. Earlier responses
  // still go out, ahead of the NAK.
  void rewind_to(Psn psn, Psn refused);

  bool owes() const { return owed_ != 0 || detour_.owed || acknowledgement_.has_value(); }
  Objection check_depth() const;

  // Sends and saves a response of one packet, if nothing is owed and there is room. `place` is
  // what a Read was just allowed to reach, and `original` an atomic's result.
  bool answer_at_once(const wire::Packet& request, uint32_t msn, mr::Place place, uint64_t original,
                      Burst& out);
  // Saves any response, as owed.
  void add(const wire::Packet& request, uint32_t msn, uint64_t original);
  // Owes a saved response again. Returns false if none matches the request. A part of a Read
  // that is under way replaces the rest of it, unless it `is_repair`.
  bool replay(const wire::Packet& request, uint32_t msn, bool is_repair);
  void acknowledge(Psn psn, uint8_t syndrome, uint32_t msn, Burst& out);
  // Answers a duplicate Send or Write, while `expected` is the next PSN.
  void acknowledge_duplicate(Psn expected, uint32_t msn, Burst& out);

  // Sends a slice of what is owed.
  std::optional<Lapse> send(Burst& out);

  void check_invariants() const;

 private:
  struct Response {
    wire::Operation operation{};
    wire::Marking marking{};
    Psn first{};  // The PSNs that the request took.
    uint32_t packets = 0;
    uint32_t srq = 0;  // XRC's.
    uint64_t original = 0;

    bool owed = false;
    bool replayed = false;
    bool begun = false;
    uint32_t msn = 0;
    Psn next{};  // What is still to be sent.
    uint64_t address = 0;
    Rkey rkey{};
    uint32_t remaining = 0;

    void aim_at(const wire::Packet& request, uint32_t current_msn, wire::Marking current_marking);
  };

  static_assert(sizeof(Response) <= 56, "GCC clears a larger one with a slow string instruction");

  struct Acknowledgement {
    Psn psn;
    uint8_t syndrome;
    uint32_t msn;
    wire::Marking marking{};
  };

  Response& save(const wire::Packet& request, uint32_t packets, uint64_t original);
  Response& oldest_owed();
  uint32_t end_of_owed(const Response& response) const;
  bool writes_have_landed(Burst& out);
  wire::Marking marking() const { return context_.route.path().marking(); }
  const wire::Route& route_with(wire::Marking wanted, std::optional<wire::Route>& spare) const;
  bool send_acknowledgement(const wire::Route& route, const Acknowledgement& acknowledgement,
                            Burst& out);
  bool send_result(const wire::Route& route, wire::Operation operation, Psn psn, uint32_t msn,
                   uint64_t original, Burst& out);
  bool send_data(const wire::Route& route, uint8_t opcode, Psn psn, uint32_t msn, mr::Place from,
                 uint32_t size, Burst& out);
  Objection check_read(const Response& response, mr::Place& place) const;
  Objection send_read(const wire::Route& route, Response& response, uint32_t& budget, Burst& out);

  QpContext& context_;
  mr::CopyStream& stream_;
  boost::circular_buffer<Response> saved_;
  uint32_t owed_ = 0;
  Response detour_;  // Such a part. It goes before all others.
  std::optional<Acknowledgement> acknowledgement_;
};

}  // namespace uroce::transport
