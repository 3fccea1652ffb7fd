#include "test/standin/kernel/Collective.h"

namespace voltaic::standin {

std::string_view nameOf(Collective kind) {
  switch (kind) {
  case Collective::Sync:
    return "__syncwarp";
  case Collective::Ballot:
    return "__ballot_sync";
  case Collective::Shuffle:
    return "__shfl_sync";
  case Collective::ShuffleXor:
    return "__shfl_xor_sync";
  case Collective::ShuffleDown:
    return "__shfl_down_sync";
  case Collective::ShuffleUp:
    return "__shfl_up_sync";
  case Collective::LoadMatrices:
    return "ldmatrix";
  case Collective::MultiplyMatrices:
    return "mma";
  }
  __builtin_unreachable();
}

unsigned sourceLane(const CollectiveCall &shuffle, unsigned lane) {
  // The instruction reads five bits of its operand, and `width` cuts the warp into segments.
  const unsigned operand = static_cast<unsigned>(shuffle.operand) % kWarpSize;
  const unsigned first = lane & -shuffle.width;
  const unsigned last = first + shuffle.width - 1;
  switch (shuffle.kind) {
  case Collective::Shuffle:
    return first + operand % shuffle.width;
  case Collective::ShuffleXor:
    return (lane ^ operand) <= last ? lane ^ operand : lane;
  case Collective::ShuffleDown:
    return lane + operand <= last ? lane + operand : lane;
  case Collective::ShuffleUp:
    return lane >= first + operand ? lane - operand : lane;
  case Collective::Sync:
  case Collective::Ballot:
  case Collective::LoadMatrices:
  case Collective::MultiplyMatrices:
    return lane;
  }
  __builtin_unreachable();
}

} // namespace voltaic::standin
