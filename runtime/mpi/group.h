// Internal: the processes of a job. The plugin libdoppio_mpi.so provides it, so that nothing else
// needs MPI.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "doppio/runtime/tensor/dtype.h"

namespace doppio::internal {

// Something that all ranks do together. It owns its bytes, since it may outlive a run that fails.
struct Collective {
  using Clock = std::chrono::steady_clock;
  enum class Kind : uint8_t { kSum, kBroadcast, kGather, kBarrier };

  Kind kind = Kind::kBarrier;
  // Every rank must say the same. A line for each tensor.
  std::string description;
  DType dtype = DType::kUndefined;
  int root = 0;
  // This rank's, and afterwards the result.
  std::vector<std::byte> bytes;
  // Of a gather: along the first axis, first of this rank and afterwards of all.
  int64_t rows = 0;

  // When the last rank came, and when the result did.
  Clock::time_point agreed;
  Clock::time_point finished;
  std::string error;
  // Until then, all the above is the group's.
  std::atomic<bool> done = false;
};

// Thread-safe. Collectives happen in the order in which they were started.
class Group {
 public:
  // Whether all ranks have joined, which the other calls need. Waits a few milliseconds for that.
  virtual bool AwaitJoined() = 0;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Returns at once.
  virtual void Start(std::shared_ptr<Collective> collective) = 0;

  // Whether it is done. Waits a few milliseconds for that.
  virtual bool Await(const Collective& collective) = 0;

 protected:
  ~Group() = default;
};

// Joins at the first call, which is a safepoint while it waits for the others. A process that no
// launcher has started is a group of one.
Group& WorldGroup();

// The rank that the launcher has given this process, or 0. It does not join.
int LaunchedRank();

}  // namespace doppio::internal
