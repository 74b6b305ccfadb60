// Internal: lets nets run at once, unless one writes a blob that another uses.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <set>
#include <string>

namespace doppio::internal {

// The blobs that a net uses.
struct BlobAccess {
  // Conflicts with every other: for a net that may use any blob, and for creating blobs.
  bool exclusive = false;
  std::set<std::string> reads;
  std::set<std::string> writes;

  bool ConflictsWith(const BlobAccess& other) const;
};

// Accesses that conflict are granted in the order of their requests, so no loop starves another.
class BlobLocks {
 public:
  class Guard {
   public:
    // Waits. `poll` is called meanwhile, and may throw. `access` must outlive it.
    Guard(BlobLocks& locks, const BlobAccess& access, const std::function<void()>& poll);
    Guard(const Guard&) = delete;
    ~Guard();

   private:
    // Joins the queue.
    Guard(BlobLocks& locks, const BlobAccess& access);
    // Whether it is granted. Waits a few milliseconds for that.
    bool WaitBriefly();

    BlobLocks& locks_;
    std::list<const BlobAccess*>::iterator place_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::list<const BlobAccess*> queue_;
};

}  // namespace doppio::internal
