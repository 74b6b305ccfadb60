#include <execinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "doppio/base/safepoint.h"
#include "doppio/tests/support/nets.h"
#include "doppio/workspace/operators.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

void PrintStackAndExit(int) {
  std::array<void*, 64> frames;
  backtrace_symbols_fd(frames.data(), backtrace(frames.data(), frames.size()), STDERR_FILENO);
  _exit(2);
}

// A child that hangs says where. One that throws must not unwind: it would join threads that only
// the parent has.
bool HoldsInAChild(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGALRM, PrintStackAndExit);
    alarm(60);
    [&]() noexcept { _exit(check() ? 0 : 1); }();
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

// Unlike the C library's, ASan's allocator stays locked in a child if another thread was in it at
// the fork. So a thread has started before this returns, and under ASan a fork waits for the test's
// own allocations as it does for the library's.
std::jthread Repeating(const std::function<void()>& work) {
  std::atomic<bool> started = false;
  std::jthread thread([work, &started](const std::stop_token& stop) {
    started = true;
    while (!stop.stop_requested()) {
#ifdef __SANITIZE_ADDRESS__
      const internal::LibraryCall call;
#endif
      work();
    }
  });
  while (!started) std::this_thread::yield();
  return thread;
}

Tensor AllOf(const Shape& shape, float value) {
  return Floats(shape, std::vector(shape.elements(), value));
}

Predictor SumOfRows() {
  Predictor predictor(Net({"ConstantFill -> v shape=[64,64] value=-1.0"}),
                      Net({"Negative v -> w", "MatMul x,w -> y"}));
  predictor.SetThreads(1);
  return predictor;
}

bool SumsRows(Predictor& predictor, int64_t rows) {
  return predictor.Run({AllOf({rows, 64}, 1)})[0] == AllOf({rows, 64}, 64);
}

TEST(Fork, TheChildGoesOnWithPredictorsThatOtherThreadsAreUsing) {
  Predictor shared = SumOfRows();
  std::atomic<int64_t> calls = 0;
  // New shapes keep oneDNN's cache busy, and new Predictors the registry.
  const std::jthread runs = Repeating([&] { EXPECT_TRUE(SumsRows(shared, 1 + ++calls % 200)); });
  const std::jthread loads = Repeating([&] {
    Predictor own = SumOfRows();
    EXPECT_TRUE(SumsRows(own, 3));
  });
  for (int i = 0; i < 20; ++i) {
    for (const int64_t seen = calls; calls == seen;) std::this_thread::yield();
    EXPECT_TRUE(HoldsInAChild([&] { return SumsRows(shared, 201) && IsOperator("Relu"); }));
  }
}

// Holds a thread at one of its safepoints until the main thread has forked.
thread_local int safepoints_left = -1;
std::atomic<bool> held = false;

void HoldAtChosenSafepoint() {
  if (safepoints_left < 0 || safepoints_left-- > 0) return;
  const internal::SafeRegion waiting;
  held = true;
  held.notify_all();
  held.wait(true);
}

TEST(Fork, TheChildGoesOnFromEverySafepointOfCompilingAndRunning) {
  internal::safepoint_hook = HoldAtChosenSafepoint;
  for (int stop_at = 0; stop_at < 60; ++stop_at) {
    Predictor predictor = SumOfRows();
    const std::jthread caller([&] {
      safepoints_left = stop_at;
      for (int64_t rows = 1; safepoints_left >= 0; ++rows) EXPECT_TRUE(SumsRows(predictor, rows));
    });
    held.wait(false);
    EXPECT_TRUE(HoldsInAChild([&] { return SumsRows(predictor, 201); })) << stop_at;
    held = false;
    held.notify_all();
  }
  internal::safepoint_hook = nullptr;
}

TEST(Fork, TheChildFindsAWorkspaceBetweenTwoTrainingSteps) {
  Workspace workspace;
  workspace.SetThreads(1);
  for (const char* name : {"a", "b"}) workspace.FeedBlob(name, Zeros({20000}));
  workspace.FeedBlob("one", Floats({}, {1}));
  workspace.CreateNet(Net({"Add a,one -> a", "Tanh a -> t", "Add b,one -> b"}));
  std::atomic<int64_t> steps = 0;
  const std::jthread trains = Repeating([&] {
    workspace.RunNet("net");
    ++steps;
  });
  for (int i = 0; i < 20; ++i) {
    for (const int64_t seen = steps; steps == seen;) std::this_thread::yield();
    EXPECT_TRUE(HoldsInAChild([&] {
      workspace.RunNet("net");
      return workspace.FetchBlob("a") == workspace.FetchBlob("b");
    }));
  }
}

// Each call prepares a kernel, and so reads oneDNN's static objects.
void PredictForEver(std::atomic<int64_t>& calls) {
  Predictor predictor = SumOfRows();
  while (SumsRows(predictor, 1 + ++calls % 200)) continue;
  std::abort();
}

void ExitWhileAThreadPredicts(bool from_main_thread) {
  // It runs after oneDNN's destructors, and gives the thread time to trip over them.
  std::atexit([] { std::this_thread::sleep_for(std::chrono::milliseconds(100)); });
  static std::atomic<int64_t> calls = 0;
  std::thread(PredictForEver, std::ref(calls)).detach();
  // Only the main thread can get ahead of an object that oneDNN is making at that moment.
  while (calls < (from_main_thread ? 3 : 210)) std::this_thread::yield();
  if (from_main_thread) std::exit(0);
  std::thread([] { std::exit(0); }).join();
}

TEST(Exit, WhileAnotherThreadPredicts) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(ExitWhileAThreadPredicts(true), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(ExitWhileAThreadPredicts(false), testing::ExitedWithCode(0), "");
}

TEST(Exit, AStaticDestructorCanJoinAThreadThatRuns) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_with_a_server = [] {
    static std::atomic<bool> serving = false;
    static const std::jthread server = Repeating([] {
      Workspace().RunNetOnce(Net({"ConstantFill -> x"}));
      serving = true;
    });
    while (!serving) std::this_thread::yield();
    std::exit(0);
  };
  EXPECT_EXIT(exit_with_a_server(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace doppio::test
