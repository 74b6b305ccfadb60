// The group of an MPI job. One thread makes all the calls, so that data travels while nets compute.
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "doppio/runtime/mpi/plugin/exchange.h"

namespace doppio::mpi {
namespace {

using internal::Collective;
using namespace std::chrono_literals;

// Never destroyed: its thread may be inside MPI when the process ends.
class MpiGroup final : public internal::Group {
 public:
  MpiGroup() { thread_ = std::thread(&MpiGroup::Serve, this); }

  bool AwaitJoined() override {
    if (!joining_.done && !Await(joining_)) return false;
    if (!joining_.error.empty()) throw Error(joining_.error);
    return true;
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void Start(std::shared_ptr<Collective> collective) override {
    RequireSameProcess();
    {
      const std::scoped_lock lock(mutex_);
      queue_.push_back(std::move(collective));
    }
    work_.notify_one();
  }

  bool Await(const Collective& collective) override {
    RequireSameProcess();
    std::unique_lock lock(mutex_);
    if (collective.done) return true;
    ++awaiting_;
    work_.notify_one();
    const bool done = finished_.wait_for(lock, 20ms, [&] { return collective.done.load(); });
    --awaiting_;
    return done;
  }

 private:
  void RequireSameProcess() const {
    Require(getpid() == process_, "a process that a rank has forked cannot reach the other ranks");
  }

  void Serve() {
    Complete(joining_, [&] { Join(); });
    while (const std::shared_ptr<Collective> collective = Next()) {
      Complete(*collective, [&] {
        Exchange(*collective, ranks_, [&, since = Collective::Clock::now()] { Idle(since); });
      });
    }
    MPI_Finalize();
  }

  void Join() {
    int initialized = 0;
    int level = 0;
    Check(MPI_Initialized(&initialized));
    Check(initialized != 0 ? MPI_Query_thread(&level)
                           : MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level));
    Require(level >= MPI_THREAD_SERIALIZED,
            "MPI was started for one thread, but doppio needs MPI_THREAD_SERIALIZED or more");
    Check(MPI_Comm_dup(MPI_COMM_WORLD, &ranks_));
    Check(MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN));
    Check(MPI_Comm_rank(ranks_, &rank_));
    Check(MPI_Comm_size(ranks_, &size_));
    if (initialized == 0) on_exit(Leave, this);
  }

  std::shared_ptr<Collective> Next() {
    std::unique_lock lock(mutex_);
    work_.wait(lock, [&] { return !queue_.empty(); });
    std::shared_ptr<Collective> collective = std::move(queue_.front());
    queue_.pop_front();
    return collective;
  }

  void Complete(Collective& collective, const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception& error) {
      collective.error = error.what();
    }
    collective.finished = Collective::Clock::now();
    const std::scoped_lock lock(mutex_);
    collective.done = true;
    finished_.notify_all();
  }

  // It shares its core with the net. So it polls at full speed only while the net is waiting, and
  // not for long.
  void Idle(Collective::Clock::time_point since) {
    const bool recent = Collective::Clock::now() - since < 50ms;
    if (recent && awaiting_ > 0) return std::this_thread::yield();
    std::unique_lock lock(mutex_);
    work_.wait_for(lock, recent ? 250us : 1ms);
  }

  // A rank that has failed exits without telling the others, and the launcher then ends the job.
  // One that has succeeded says so, until all do: a rank that still needs it gets an error.
  static void Leave(int status, void* self) {
    MpiGroup& group = *static_cast<MpiGroup*>(self);
    int finalized = 0;
    if (status != 0 || getpid() != group.process_ || MPI_Finalized(&finalized) != 0 ||
        finalized != 0)
      return;
    while (true) {
      const auto farewell = std::make_shared<Collective>();
      farewell->description = "has ended\n";
      group.Start(farewell);
      while (!group.Await(*farewell)) continue;
      if (farewell->error.empty()) break;
      if (!farewell->error.starts_with("the ranks disagree")) return;
    }
    group.Start(nullptr);
    group.thread_.join();
  }

  const pid_t process_ = getpid();
  MPI_Comm ranks_;
  int rank_ = 0;
  int size_ = 0;
  Collective joining_;
  std::thread thread_;

  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable finished_;
  std::deque<std::shared_ptr<Collective>> queue_;  // A null one ends MPI.
  std::atomic<int> awaiting_ = 0;
};

}  // namespace
}  // namespace doppio::mpi

extern "C" doppio::internal::Group* DoppioMpiGroup(const char* version) {
  return version == std::string_view(DOPPIO_VERSION) ? new doppio::mpi::MpiGroup : nullptr;
}
