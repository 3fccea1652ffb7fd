// The device's primary context, and all that lives and dies with it.
#pragma once

#include "test/standin/driver/Graph.h"
#include "test/standin/driver/Handles.h"
#include "test/standin/driver/Queue.h"

namespace voltaic::standin {

struct Event {
  using Time = std::chrono::steady_clock::time_point;

  bool hasTiming;
  /// Of its latest record.
  Clock clock = {};
  /// Null until it is recorded, and then set when the stream gets there.
  std::shared_ptr<Time> time = {};
};

struct Context {
  /// The null handle names a stream like any other, without the default stream's implicit waits.
  Stream &stream(rt::cuda::StreamHandle handle) { return handle ? streams[handle] : nullStream; }
  Function &function(rt::cuda::FunctionHandle handle);

  /// Runs the queue up to `clock`. A failure there spoils the context for good.
  void waitFor(const Clock &clock);
  void requireUnused(const void *resource, std::string_view noun) const;

  Memory memory;
  Queue queue;
  Stream nullStream;
  Handles<rt::cuda::ModuleHandle, std::shared_ptr<Module>> modules{"module"};
  Handles<rt::cuda::FunctionHandle, Function> functions{"function"};
  /// Asking twice for a kernel gives one function, with one set of attributes.
  std::map<std::pair<rt::cuda::ModuleHandle, std::string>, rt::cuda::FunctionHandle> namedFunctions;
  Handles<rt::cuda::StreamHandle, Stream> streams{"stream"};
  Handles<rt::cuda::EventHandle, Event> events{"event"};
  Handles<rt::cuda::GraphHandle, Graph> graphs{"graph"};
  Handles<rt::cuda::ExecutableHandle, std::shared_ptr<Graph>> executables{"executable graph"};
  int64_t graphLaunches = 0;
  Result stickyError = kSuccess;
};

} // namespace voltaic::standin
