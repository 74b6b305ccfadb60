// The group of an MPI job. One thread makes all the calls, so that data travels while nets compute.
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "doppio/base/error.h"
#include "doppio/runtime/mpi/plugin/exchange.h"
#include "doppio/runtime/mpi/plugin/heartbeat.h"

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

  int rank() const override { return exchanges_->world().rank; }
  int size() const override { return exchanges_->world().size; }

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
    try {
      Join();
    } catch (const std::exception& error) {
      joining_.error = error.what();
      return Finish(joining_);
    }
    Finish(joining_);
    try {
      ExchangeUntilEnd();
      heartbeat_->Stop();
    } catch (const std::exception& error) {
      // MPI may still write into the collectives, so they cannot be handed back with an error.
      EndProcess(error.what());
    }
    if (finalize_) MPI_Finalize();
  }

  void Join() {
    int initialized = 0;
    int level = 0;
    Check(MPI_Initialized(&initialized));
    Check(initialized != 0 ? MPI_Query_thread(&level)
                           : MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level));
    Require(level >= MPI_THREAD_SERIALIZED,
            "MPI was started for one thread, but doppio needs MPI_THREAD_SERIALIZED or more");
    exchanges_.emplace([this](Collective& collective) { Finish(collective); },
                       [this] { Idle(/*soon=*/true); });
    heartbeat_.emplace();
    if (initialized == 0) on_exit(AtExit, this);
    if (!heartbeat_->enabled()) return;
    // MPI_Finalize deletes these attributes first, while MPI still works.
    int key = 0;
    Check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, AtFinalize, &key, nullptr));
    Check(MPI_Comm_set_attr(MPI_COMM_SELF, key, this));
  }

  void ExchangeUntilEnd() {
    Collective::Clock::time_point last_advance;
    while (!ending_ || !exchanges_->empty()) {
      const std::vector<std::shared_ptr<Collective>> started = TakeQueue();
      for (const std::shared_ptr<Collective>& collective : started) exchanges_->Start(collective);
      heartbeat_->Poll();
      const Collective::Clock::time_point now = Collective::Clock::now();
      if (exchanges_->Advance() || !started.empty()) {
        last_advance = now;
      } else if (!exchanges_->empty()) {
        Idle(/*soon=*/now - last_advance < 50ms);
      }
    }
  }

  // With nothing under way, it waits for work or until the heartbeat needs the thread.
  std::vector<std::shared_ptr<Collective>> TakeQueue() {
    std::unique_lock lock(mutex_);
    if (exchanges_->empty())
      work_.wait_for(lock, heartbeat_->enabled() ? 20ms : 1h,
                     [&] { return !queue_.empty() || ending_; });
    return std::exchange(queue_, {});
  }

  void Finish(Collective& collective) {
    collective.finished = Collective::Clock::now();
    const std::scoped_lock lock(mutex_);
    collective.done = true;
    finished_.notify_all();
  }

  // It shares its core with the net. So it polls at full speed only while the net is waiting, and
  // a message is expected soon.
  void Idle(bool soon) {
    heartbeat_->Poll();
    if (soon && awaiting_ > 0) return std::this_thread::yield();
    std::unique_lock lock(mutex_);
    work_.wait_for(lock, soon ? 250us : 1ms);
  }

  // A rank that has failed exits without telling the others, and the launcher then ends the job.
  static void AtExit(int status, void* self) {
    MpiGroup& group = *static_cast<MpiGroup*>(self);
    int finalized = 0;
    if (status != 0 || getpid() != group.process_ || MPI_Finalized(&finalized) != 0 ||
        finalized != 0)
      return;
    group.finalize_ = true;
    group.Leave();
  }

  // The heartbeat has to stop before an application ends MPI itself.
  static int AtFinalize(MPI_Comm, int, void* self, void*) {
    MpiGroup& group = *static_cast<MpiGroup*>(self);
    if (!group.finalize_) group.Leave();
    return MPI_SUCCESS;
  }

  // Says that this rank has ended, until all do: a rank that still needs it gets an error.
  void Leave() {
    while (true) {
      const auto farewell = std::make_shared<Collective>();
      farewell->description = "has ended\n";
      Start(farewell);
      while (!Await(*farewell)) continue;
      if (farewell->error.empty()) break;
      if (!farewell->error.starts_with("the ranks disagree")) return;
    }
    {
      const std::scoped_lock lock(mutex_);
      ending_ = true;
    }
    work_.notify_one();
    thread_.join();
  }

  const pid_t process_ = getpid();
  Collective joining_;
  std::optional<Exchanges> exchanges_;
  std::optional<Heartbeat> heartbeat_;
  std::thread thread_;

  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable finished_;
  std::vector<std::shared_ptr<Collective>> queue_;
  std::atomic<int> awaiting_ = 0;
  std::atomic<bool> ending_ = false;
  std::atomic<bool> finalize_ = false;  // Whether the thread ends MPI too.
};

}  // namespace
}  // namespace doppio::mpi

extern "C" doppio::internal::Group* DoppioMpiGroup(const char* version) {
  return version == std::string_view(DOPPIO_VERSION) ? new doppio::mpi::MpiGroup : nullptr;
}
