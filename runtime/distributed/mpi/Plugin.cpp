#include "runtime/distributed/mpi/Plugin.h"

#include <mpi.h>

#include <cstdint>
#include <stdexcept>

namespace voltaic::rt {
namespace {

/// MPI counts in `int`, so a message goes in units of four bytes wherever its size allows.
MPI_Datatype unitOf(size_t bytes) {
  return bytes % sizeof(uint32_t) == 0 ? MPI_UINT32_T : MPI_BYTE;
}

int countOf(size_t bytes) {
  const size_t count = unitOf(bytes) == MPI_BYTE ? bytes : bytes / sizeof(uint32_t);
  if (count > INT32_MAX)
    throw std::length_error("ranks cannot exchange a tensor of more than 8 GiB");
  return static_cast<int>(count);
}

class OpenMpi final : public Mpi {
public:
  OpenMpi() {
    int granted = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
  }

  void broadcast(Bytes bytes, int from) override {
    MPI_Ibcast(bytes.data(), countOf(bytes.size()), unitOf(bytes.size()), from, MPI_COMM_WORLD,
               &request);
    wait();
  }
  void gatherAll(Bytes all) override {
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all.data(), countOf(all.size() / size),
                   unitOf(all.size() / size), MPI_COMM_WORLD, &request);
    wait();
  }
  void send(Bytes bytes, int to) override {
    MPI_Isend(bytes.data(), countOf(bytes.size()), unitOf(bytes.size()), to, 0, MPI_COMM_WORLD,
              &request);
    wait();
  }
  void receive(Bytes bytes, int from) override {
    MPI_Irecv(bytes.data(), countOf(bytes.size()), unitOf(bytes.size()), from, 0, MPI_COMM_WORLD,
              &request);
    wait();
  }
  void leave() override { MPI_Finalize(); }

private:
  /// This polls, because a blocking call would wait for a dead rank until this one is killed too.
  void wait() {
    const Clock::time_point start = Clock::now();
    int isDone = 0;
    for (MPI_Test(&request, &isDone, MPI_STATUS_IGNORE); isDone == 0;
         MPI_Test(&request, &isDone, MPI_STATUS_IGNORE))
      whileWaiting(start);
  }

  MPI_Request request = MPI_REQUEST_NULL;
};

} // namespace
} // namespace voltaic::rt

voltaic::rt::Mpi *voltaicOpenMpi() { return new voltaic::rt::OpenMpi(); }
