// How a QP, CQ or SRQ tells its owner that something happened. Called on the object's lcore.
#pragma once

#include "common/rings.hpp"

namespace uroce::qp {

class Observer {
 public:
  virtual ~Observer() = default;

  virtual void on_event(AsyncEvent /*event*/) {}
  virtual void on_state(QpState /*state*/) {}
  // New completions are visible. `urgent`: one of them is solicited, or an error.
  virtual void on_completions(bool /*urgent*/) {}

  // For a CQ that stamps its completions.
  virtual Timestamp timestamp() const { return {}; }

  static Observer& nobody() {
    static Observer observer;
    return observer;
  }
};

}  // namespace uroce::qp
