// What the runtime needs of libvoltaic-mpi.so, which alone links to MPI.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <span>

namespace voltaic::rt {

/// Only the thread that made it may use it. An error of MPI's ends the whole job.
class Mpi {
public:
  using Clock = std::chrono::steady_clock;
  using Bytes = std::span<std::byte>;

  virtual ~Mpi() = default;

  virtual void broadcast(Bytes bytes, int from) = 0;
  /// `all` has an equal part for each rank, and this rank's is filled in.
  virtual void gatherAll(Bytes all) = 0;
  virtual void send(Bytes bytes, int to) = 0;
  virtual void receive(Bytes bytes, int from) = 0;
  /// Waits for all ranks to leave. A rank that exits without calling this aborts the others.
  virtual void leave() = 0;

  int rank = 0;
  int size = 1;
  /// Is called repeatedly during a wait, with the time at which that began. If it throws, this
  /// object must not be used again.
  std::function<void(Clock::time_point)> whileWaiting = [](Clock::time_point) {};
};

} // namespace voltaic::rt

/// The caller owns the result.
extern "C" voltaic::rt::Mpi *voltaicOpenMpi();
