#include "doppio/workspace/input/batch_loader.h"

#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>

#include "doppio/base/log.h"
#include "doppio/base/stopwatch.h"
#include "doppio/base/text.h"
#include "doppio/runtime/cpu/cores.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::internal {

void Batch::ForRecords(int64_t first, int64_t last, int64_t elements,
                       const std::function<void(int64_t)>& decode) const {
  // The pool's helpers cannot stop for a fork or for Ctrl-C, so they get a few milliseconds at a
  // time.
  constexpr int64_t kElementsPerRound = 1 << 20;
  elements = std::max<int64_t>(elements, 256);
  const int64_t round =
      ScopedThreads(0).count() * std::max<int64_t>(kElementsPerRound / elements, 4);
  std::mutex mutex;
  int64_t failed = last;
  std::string message;
  for (; first < last; first += round) {
    poll();
    ParallelForDynamic(std::min(round, last - first), elements, [&](Share share) {
      for (int64_t i = first + share.begin; i < first + share.end; ++i) {
        try {
          decode(i);
        } catch (const std::exception& error) {
          const std::scoped_lock lock(mutex);
          if (i < failed) std::tie(failed, message) = std::pair(i, error.what());
          return;
        }
      }
    });
    if (failed < last) Fail("the record '{}': {}", Printable(records[failed].key), message);
  }
}

void Batch::SetField(size_t output, int64_t record, const Tensor& field) {
  Tensor& all = outputs[output];
  const TensorSpec first = {all.dtype(), all.shape().From(1)};
  Require(field.spec() == first, "it has {} for output {}, but the first of the batch has {}",
          field.spec(), output, first);
  CopyElements(first.dtype, field.data(), first.shape.elements(),
               static_cast<std::byte*>(all.data()) + record * first.bytes());
}

// A batch, and a thread that can fill it. From Start until Wait has returned, the batch and the
// cursor are that thread's. It keeps this object alive, so a forked child never destroys it.
class BatchLoader::Prefetcher : public std::enable_shared_from_this<Prefetcher> {
 public:
  Prefetcher(Options options, DbReader reader, const FilePolicy& files)
      : options_(std::move(options)),
        reader_(std::move(reader)),
        cursor_(reader_.Open(files).NewCursor()) {}

  const DbReader& reader() const { return reader_; }
  const Batch& batch() const { return batch_; }
  bool started() const { return started_; }
  bool lost_in_fork() const { return process_ != getpid(); }
  double load_ms() const { return load_ms_; }

  // On the calling thread.
  void Load(const Poll& poll) {
    const Stopwatch stopwatch;
    reader_.Read(*cursor_, options_.records, batch_, poll);
    try {
      WithDbPath(reader_.source(), [&] { Decode(poll); });
    } catch (const Cancelled&) {
      reader_.PutBack(batch_);
      throw;
    }
    load_ms_ = stopwatch.Elapsed();
  }

  // Prepares the batch that comes `skip` records after the last one.
  void Start(uint64_t skip) {
    if (!has_thread_ && !(has_thread_ = StartThread())) return;
    const std::scoped_lock lock(mutex_);
    batch_.begin = batch_.end;
    skip_ = skip;
    busy_ = started_ = true;
    changed_.notify_all();
  }

  // Returns whether the batch is whole. If not, Load meets the same error and reports it.
  bool Wait(const Poll& poll) {
    while (!WaitBriefly()) {
      poll();
      Require(!lost_in_fork(), "the process has forked while it waited for a batch");
    }
    started_ = false;
    return succeeded_;
  }

  void Stop() {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
  }

 private:
  void Decode(const Poll& poll) {
    const ScopedThreads threads(options_.threads);
    batch_.poll = poll;
    batch_.warnings.clear();
    options_.decode(batch_);
  }

  bool WaitBriefly() {
    const SafeRegion waiting;
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, std::chrono::milliseconds(20), [&] { return !busy_; });
  }

  // False if the system has no thread to give. The host's signals never go to it.
  bool StartThread() {
    sigset_t all;
    sigset_t callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    bool started = true;
    try {
      std::thread([self = shared_from_this(), cpus = UsableCpus()]() mutable {
        pthread_setname_np(pthread_self(), "doppio-input");
        sched_setaffinity(0, sizeof(cpus), &cpus);
        self->Serve();
        const LibraryCall call;  // This may be what closes the database.
        self.reset();
      }).detach();
    } catch (const std::system_error&) {
      started = false;
    }
    pthread_sigmask(SIG_SETMASK, &callers, nullptr);
    return started;
  }

  void Serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return busy_ || stopped_; });
      if (stopped_) return;
      lock.unlock();
      succeeded_ = Prefetch();
      lock.lock();
      busy_ = false;
      changed_.notify_all();
    }
  }

  bool Prefetch() try {
    const LibraryCall call;
    const Poll poll = [this] {
      if (stop_request != StopRequest::kNone) WaitWhileStopped();
      if (stopped_) throw Cancelled("the batch is no longer needed");
    };
    const Stopwatch stopwatch;
    reader_.Peek(*cursor_, skip_, options_.records, batch_, poll);
    Decode(poll);
    load_ms_ = stopwatch.Elapsed();
    return true;
  } catch (const std::exception&) {
    return false;
  }

  const Options options_;
  const DbReader reader_;
  const pid_t process_ = getpid();
  std::unique_ptr<Cursor> cursor_;
  Batch batch_;
  uint64_t skip_ = 0;
  double load_ms_ = 0;
  bool succeeded_ = false;

  // Only the operator's thread uses these two.
  bool has_thread_ = false;
  bool started_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool busy_ = false;
  std::atomic<bool> stopped_ = false;
};

BatchLoader::~BatchLoader() { Abandon(); }

void BatchLoader::Abandon() {
  if (prefetcher_ && !prefetcher_->lost_in_fork()) prefetcher_->Stop();
  prefetcher_.reset();
}

void BatchLoader::Run(const DbReader& reader, const WorkspaceOpContext& context) {
  const Poll poll = [&] { context.environment.ThrowIfCancelled(); };
  if (prefetcher_ && (prefetcher_->lost_in_fork() || prefetcher_->reader() != reader)) {
    Abandon();
    last_end_.reset();
  }
  bool prefetched = false;
  if (prefetcher_ && prefetcher_->started()) {
    if (reader.position().count == *last_end_ + last_gap_) {
      prefetched = prefetcher_->Wait(poll) && reader.Take(prefetcher_->batch());
    } else {
      Abandon();
    }
  }
  if (!prefetcher_) {
    Options options = options_;
    options.threads = ScopedThreads(options.threads).count();
    prefetcher_ = std::make_shared<Prefetcher>(options, reader, context.environment.files);
  }
  if (!prefetched) prefetcher_->Load(poll);

  const Batch& batch = prefetcher_->batch();
  for (size_t i = 0; i < context.outputs.size(); ++i) context.outputs[i]->Assign(batch.outputs[i]);
  for (const std::string& warning : batch.warnings) Warn(warning);

  // Operators that share a reader mostly take turns, so the last gap predicts the next. A net that
  // runs only once starts no thread, and nor does a batch that is quicker to load than to hand
  // over.
  constexpr double kLeastLoadMs = 0.05;
  const uint64_t gap = batch.begin.count - last_end_.value_or(batch.begin.count);
  const bool regular = last_end_ && gap == last_gap_;
  last_end_ = batch.end.count;
  last_gap_ = gap;
  if (regular && prefetcher_->load_ms() >= kLeastLoadMs) prefetcher_->Start(gap);
}

const DbReader& ReaderInput(const WorkspaceOpContext& context, size_t index) {
  const Tensor& input = context.inputs[index]->tensor();
  Require(input.spec().object_type == &kObjectType<DbReader>,
          "input '{}' must be a reader, which CreateDB makes", context.names.inputs[index]);
  return input.object<DbReader>();
}

}  // namespace doppio::internal
