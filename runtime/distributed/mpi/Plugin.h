// What the runtime needs of libvoltaic-mpi.so, which alone links to MPI.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <span>

namespace voltaic::rt {

/// Only the thread that made it may use it. An error of MPI's ends the whole job.
class Mpi {
public:
  using Clock = std::chrono::steady_clock;
  using Words = std::span<uint32_t>;

  virtual ~Mpi() = default;

  virtual void broadcast(Words words, int from) = 0;
  /// `all` has an equal part for each rank, and this rank's is filled in.
  virtual void gatherAll(Words all) = 0;
  virtual void send(Words words, int to) = 0;
  virtual void receive(Words words, int from) = 0;
  /// Waits for all ranks to do the same. A rank that ends without it ends the others too.
  virtual void leave() = 0;

  int rank = 0;
  int size = 1;
  /// Called over and over while a message is on its way, with the time when the wait began. It may
  /// throw, which spends this object.
  std::function<void(Clock::time_point)> whileWaiting = [](Clock::time_point) {};
};

} // namespace voltaic::rt

/// The caller owns the result.
extern "C" voltaic::rt::Mpi *voltaicOpenMpi();
