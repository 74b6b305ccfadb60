// The stack of one emulated thread.
#pragma once

#include <boost/context/fiber.hpp>
#include <cstddef>

namespace doppio::simt {

// Runs `body` again and again, and is never destroyed.
class Fiber {
 public:
  explicit Fiber(void (*body)());
  ~Fiber() = delete;

  // From the scheduler: runs it until it suspends or `body` returns.
  void Resume();

  // From within.
  void Suspend();

 private:
  struct Stack {
    const void* bottom = nullptr;
    size_t bytes = 0;
  };

  Stack own_stack_;
  Stack schedulers_stack_;
  boost::context::fiber own_;
  boost::context::fiber scheduler_;
};

}  // namespace doppio::simt
