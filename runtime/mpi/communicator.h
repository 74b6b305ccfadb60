// Internal: a workspace's communication with the other ranks.
#pragma once

#include <functional>

#include "doppio/runtime/mpi/group.h"
#include "doppio/runtime/mpi/rank_time.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio::internal {

class Communicator {
 public:
  // Gradients that are summed in one collective.
  struct Bucket {
    std::shared_ptr<Collective> sum = std::make_shared<Collective>();
    std::vector<TensorSpec> specs;
    bool started = false;
  };

  // Returns when `collective` is done. Throws if the ranks disagree, or one takes longer than
  // DOPPIO_MPI_TIMEOUT allows. `poll` is called now and then, and may throw.
  void Wait(const Collective& collective, const std::function<void()>& poll);

  // Copies a gradient, which is on the CPU, into a bucket. Its sum starts once it has
  // `bucket_bytes`.
  void Add(std::string_view name, const Tensor& gradient, size_t bucket_bytes);
  // Starts the last bucket's sum too, and returns all buckets. They are valid until Clear.
  std::span<const Bucket> Flush();
  // Empties the buckets, and keeps their memory.
  void Clear();

  // Totals since the start. `communication_ms` is the collective operators' time, less the waiting.
  RankTime times;

 private:
  std::vector<Bucket> buckets_;
  size_t used_ = 0;
};

}  // namespace doppio::internal
