// Internal: what one value of a step program is at each timestep.
#pragma once

#include "doppio/base/name_map.h"
#include "doppio/workspace/recurrent/step_program.h"

namespace doppio::internal {

// One step, or all of them with their values joined along the first axis.
struct Timesteps {
  int64_t first;
  int64_t count;
};

// The values lie one after the other, in a buffer or in memory of its own. It remembers their spec
// from run to run, so that an operator can write straight to the right place.
class StepValues {
 public:
  // Each run starts with one of these three.
  void Link(const StepLink& link, const Tensor& buffer);
  void Allocate(int64_t steps);
  void Refer(const StepValues& other);

  // After Link. Throws unless the values of `other` are as large.
  void ShapeLike(const StepValues& other);

  // Whether the values of all steps can be seen as one tensor.
  bool joinable() const;

  // Borrowed. Undefined if it does not know their spec yet.
  Tensor View(Timesteps steps) const;

  // Copies `value`, unless it was written to the View.
  void Store(Timesteps steps, const Tensor& value);

 private:
  void ResizeStorage();

  TensorSpec spec_;
  std::byte* first_ = nullptr;
  int64_t stride_ = 0;  // In bytes.
  bool whole_ = false;
  std::optional<TensorSpec> linked_spec_;
  bool stored_any_ = false;
  int64_t steps_ = 0;
  Tensor storage_;
  // Empty, or an entry for each step: the values whose spec is not that of the first, and strings.
  std::vector<Tensor> irregular_;
};

using StepValuesByName = NameMap<StepValues>;

}  // namespace doppio::internal
