// A fiber is one emulated GPU thread: a stack that the scheduler can suspend and resume.
#pragma once

#include <boost/context/fiber.hpp>
#include <cstddef>

namespace doppio::simt {

// Runs `body` again and again, and is never destroyed.
class Fiber {
 public:
  explicit Fiber(void (*body)());
  ~Fiber() = delete;

  // Called by the scheduler. Runs the fiber until it suspends or `body` returns.
  void Resume();

  // Called on the fiber. Returns control to the scheduler.
  void Suspend();

 private:
  struct Stack {
    const void* bottom = nullptr;
    size_t bytes = 0;
  };

  Stack own_stack_;
  Stack scheduler_stack_;
  boost::context::fiber own_;
  boost::context::fiber scheduler_;
};

}  // namespace doppio::simt
