#include "doppio/tests/simt/fiber.h"

#include <sanitizer/common_interface_defs.h>

#include <boost/context/protected_fixedsize_stack.hpp>

namespace doppio::simt {
namespace {

namespace context = boost::context;

constexpr size_t kStackBytes = 256 << 10;

// ASan has to be told which stack is in use.
#ifdef __SANITIZE_ADDRESS__
constexpr auto kStartSwitch = __sanitizer_start_switch_fiber;
constexpr auto kFinishSwitch = __sanitizer_finish_switch_fiber;
#else
constexpr auto kStartSwitch = [](void**, const void*, size_t) {};
constexpr auto kFinishSwitch = [](void*, const void**, size_t*) {};
#endif

}  // namespace

Fiber::Fiber(void (*body)()) {
  context::protected_fixedsize_stack allocator(kStackBytes);
  const context::stack_context stack = allocator.allocate();
  own_stack_ = {static_cast<std::byte*>(stack.sp) - stack.size, stack.size};
  own_ = {std::allocator_arg, context::preallocated(stack.sp, stack.size, stack), allocator,
          [this, body](context::fiber&& scheduler) -> context::fiber {
            kFinishSwitch(nullptr, &scheduler_stack_.bottom, &scheduler_stack_.bytes);
            scheduler_ = std::move(scheduler);
            while (true) {
              body();
              Suspend();
            }
          }};
}

void Fiber::Resume() {
  void* saved = nullptr;
  kStartSwitch(&saved, own_stack_.bottom, own_stack_.bytes);
  own_ = std::move(own_).resume();
  kFinishSwitch(saved, nullptr, nullptr);
}

void Fiber::Suspend() {
  void* saved = nullptr;
  kStartSwitch(&saved, scheduler_stack_.bottom, scheduler_stack_.bytes);
  scheduler_ = std::move(scheduler_).resume();
  kFinishSwitch(saved, &scheduler_stack_.bottom, &scheduler_stack_.bytes);
}

}  // namespace doppio::simt
