#include "runtime/distributed/mpi/Plugin.h"

#include <mpi.h>

#include <stdexcept>

namespace voltaic::rt {
namespace {

int countOf(size_t words) {
  if (words > INT32_MAX)
    throw std::length_error("ranks cannot exchange a tensor of more than 8 GiB");
  return static_cast<int>(words);
}

class OpenMpi final : public Mpi {
public:
  OpenMpi() {
    int granted = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
  }

  void broadcast(Words words, int from) override {
    MPI_Ibcast(words.data(), countOf(words.size()), MPI_UINT32_T, from, MPI_COMM_WORLD, &request);
    wait();
  }
  void gatherAll(Words all) override {
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all.data(), countOf(all.size() / size),
                   MPI_UINT32_T, MPI_COMM_WORLD, &request);
    wait();
  }
  void send(Words words, int to) override {
    MPI_Isend(words.data(), countOf(words.size()), MPI_UINT32_T, to, 0, MPI_COMM_WORLD, &request);
    wait();
  }
  void receive(Words words, int from) override {
    MPI_Irecv(words.data(), countOf(words.size()), MPI_UINT32_T, from, 0, MPI_COMM_WORLD, &request);
    wait();
  }
  void leave() override { MPI_Finalize(); }

private:
  /// A blocking call would wait for a dead rank until this one is killed too.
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
