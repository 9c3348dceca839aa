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

  Responses(Channel& channel, mr::CopyStream& stream) : channel_(channel), stream_(stream) {}

  void set_depth(uint32_t depth);
  void clear();
  // Forgets the requests from `psn` on, and what is owed from `refused` on. Earlier responses
  // still go out, ahead of the NAK.
  void rewind_to(Psn psn, Psn refused);

  bool owes() const { return owed_ != 0 || acknowledgement_.has_value(); }
  Verdict check_depth() const;

  // `original` is an atomic's result.
  void add(const wire::Packet& request, uint32_t msn, uint64_t original = 0);
  // Owes a saved response again. Returns false if none matches the request.
  bool replay(const wire::Packet& request, uint32_t msn);
  void acknowledge(Psn psn, uint8_t syndrome, uint32_t msn, Burst& out);

  // Sends a slice of what is owed.
  std::optional<Lapse> send(Burst& out);

 private:
  struct Response {
    wire::Operation operation;
    Psn first;  // The PSNs that the request took.
    uint32_t packets;
    uint64_t original;

    bool owed = true;
    bool replayed = false;
    bool begun = false;
    uint32_t msn = 0;
    Psn next{};  // What is still to be sent.
    uint64_t address = 0;
    Rkey rkey{};
    uint32_t remaining = 0;

    void aim_at(const wire::Packet& request, uint32_t current_msn);
  };

  struct Acknowledgement {
    Psn psn;
    uint8_t syndrome;
    uint32_t msn;
  };

  Response& oldest_owed();
  void settle(Response& response);
  bool send_acknowledgement(const Acknowledgement& acknowledgement, Burst& out);
  bool send_atomic(Response& response, Burst& out);
  Verdict send_read(Response& response, uint32_t& budget, Burst& out);

  Channel& channel_;
  mr::CopyStream& stream_;
  boost::circular_buffer<Response> saved_;
  uint32_t owed_ = 0;
  std::optional<Acknowledgement> acknowledgement_;
};

}  // namespace uroce::transport
