// Visits a script's statements without doing their work.
#pragma once

#include "tools/voltaic/Session.h"

namespace voltaic::driver {

/// Knows which statement it is serving, and goes on after one that fails.
class WalkingHost : public IdleHost {
public:
  explicit WalkingHost(Session &session) : session(session) {}

  void walk() {
    for (const frontend::Action &action : session.script().actions) {
      statement = action.span;
      try {
        action.perform(*this);
      } catch (const std::runtime_error &error) {
        session.diagnostics().error(statement, error.what());
      }
    }
  }

protected:
  Session &session;
  lang::Span statement;
};

} // namespace voltaic::driver
