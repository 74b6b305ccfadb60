#include "doppio/runtime/net/random_seed.h"

#include <unistd.h>

#include "doppio/runtime/net/step.h"

namespace doppio {
namespace {

std::atomic<bool> process_is_seeded = false;
std::atomic<uint64_t> next_process_seed = 0;

}  // namespace

void SetSeed(std::optional<uint64_t> seed) {
  next_process_seed = internal::MixBits(~seed.value_or(0));
  process_is_seeded = seed.has_value();
}

// Fresh seeds come from the system each time, so there is no state for a forked child to repeat.
uint64_t internal::NextProcessSeed() {
  if (process_is_seeded) return MixBits(next_process_seed++);
  uint64_t seed = 0;
  Require(getentropy(&seed, sizeof(seed)) == 0, "the system gives no random numbers; set a seed");
  return seed;
}

}  // namespace doppio
