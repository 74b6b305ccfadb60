// Internal: a workspace's dealings with the other ranks.
#pragma once

#include <functional>

#include "doppio/runtime/mpi/group.h"
#include "doppio/runtime/profile/findings.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio::internal {

class Traffic {
 public:
  // Gradients that travel together.
  struct Bucket {
    std::shared_ptr<Collective> sum = std::make_shared<Collective>();
    std::vector<TensorSpec> specs;
    bool started = false;
  };

  // Returns when `collective` is done. Throws if the ranks disagree, or one takes longer than
  // DOPPIO_MPI_TIMEOUT allows. `poll` is called now and then, and may throw.
  void Finish(const Collective& collective, const std::function<void()>& poll);

  // Copies a gradient, which is on the CPU, into a bucket. That sets off once it has
  // `bucket_bytes`.
  void Add(std::string_view name, const Tensor& gradient, size_t bucket_bytes);
  // Sends the last off too. They hold until Clear.
  std::span<const Bucket> Flush();
  // Keeps their memory.
  void Clear();

  // Sums since the start. `communication_ms` has the whole of the operators' time but for the
  // waiting.
  RankTime spent;

 private:
  std::vector<Bucket> buckets_;
  size_t used_ = 0;
};

}  // namespace doppio::internal
