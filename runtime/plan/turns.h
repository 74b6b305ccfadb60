// Internal: lets nets run at once, unless one writes a blob that another uses.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <set>
#include <string>

namespace doppio::internal {

struct Claim {
  // One that holds an action, or makes blobs, runs alone.
  bool alone = false;
  std::set<std::string> reads;
  std::set<std::string> writes;

  bool ConflictsWith(const Claim& other) const;
};

// Claims that conflict are granted in the order in which they came, so no loop starves another.
class Turns {
 public:
  class Turn {
   public:
    // Waits. `poll` is called meanwhile, and may throw. `claim` must outlive it.
    Turn(Turns& turns, const Claim& claim, const std::function<void()>& poll);
    Turn(const Turn&) = delete;
    ~Turn();

   private:
    // Joins the queue.
    Turn(Turns& turns, const Claim& claim);
    // Whether it is granted. Waits a few milliseconds for that.
    bool Await();

    Turns& turns_;
    std::list<const Claim*>::iterator place_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::list<const Claim*> queue_;
};

}  // namespace doppio::internal
