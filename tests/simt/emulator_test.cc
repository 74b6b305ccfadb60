// The emulator must catch what would go wrong on a GPU, or a pass in it means nothing.
#include <gtest/gtest.h>

#include <numeric>
#include <thread>
#include <vector>

#include "doppio/tests/simt/counters.h"
#include "doppio/tests/simt/intrinsics.h"

extern int4 dynamic_shared[];

namespace {

constexpr int kThreads = 128;

cudaStream_t NewStream() {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

int* NewPinned() {
  void* data = nullptr;
  cudaMallocHost(&data, kThreads * sizeof(int));
  return static_cast<int*>(data);
}

class Emulator : public testing::Test {
 protected:
  Emulator() { cudaMalloc(reinterpret_cast<void**>(&data_), kThreads * sizeof(int)); }
  ~Emulator() override {
    for (cudaGraphExec_t graph : graphs_) cudaGraphExecDestroy(graph);
  }

  template <class... Parameter>
  cudaError_t Launch(dim3 grid, int threads, void (*kernel)(Parameter...), Parameter... arguments) {
    const cudaLaunchConfig_t config = {grid, dim3(threads), kThreads * sizeof(int), stream_};
    return cudaLaunchKernelEx(&config, kernel, arguments...);
  }

  std::vector<int> Fetch(cudaStream_t stream) const {
    std::vector<int> values(kThreads);
    cudaMemcpyAsync(values.data(), data_, kThreads * sizeof(int), cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    return values;
  }

  std::vector<int> ResultOf(void (*kernel)(int*), int threads = kThreads) {
    Launch(1, threads, kernel, data_);
    return Fetch(stream_);
  }

  // Returns null if the capture fails.
  cudaGraphExec_t Captured(const std::function<void()>& queue,
                           cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal) {
    EXPECT_EQ(cudaStreamBeginCapture(stream_, mode), cudaSuccess);
    queue();
    cudaGraph_t graph = nullptr;
    if (cudaStreamEndCapture(stream_, &graph) != cudaSuccess) return nullptr;
    cudaGraphInstantiate(&graphs_.emplace_back(), graph);
    cudaGraphDestroy(graph);
    return graphs_.back();
  }

  std::vector<cudaGraphExec_t> graphs_;
  int* data_ = nullptr;
  cudaStream_t stream_ = NewStream();
};

std::vector<int> Countdown() {
  std::vector<int> values(kThreads);
  std::iota(values.rbegin(), values.rend(), 0);
  return values;
}

// Reverses an array twice through shared memory. Barrier number `kLeftOut` is omitted.
template <int kLeftOut>
__global__ void Reverse(int* result) {
  int* shared = reinterpret_cast<int*>(dynamic_shared);
  const int thread = static_cast<int>(threadIdx.x);
  shared[thread] = kThreads - 1 - thread;
  if (kLeftOut != 1) __syncthreads();
  const int received = shared[kThreads - 1 - thread];
  if (kLeftOut != 2) __syncthreads();
  shared[thread] = received;
  if (kLeftOut != 3) __syncthreads();
  result[thread] = shared[kThreads - 1 - thread];
}

__global__ void WriteCountdown(int* result) {
  result[threadIdx.x] = kThreads - 1 - static_cast<int>(threadIdx.x);
}

TEST_F(Emulator, CatchesAMissingBarrier) {
  EXPECT_EQ(ResultOf(Reverse<0>), Countdown());
  EXPECT_NE(ResultOf(Reverse<1>), Countdown());
  EXPECT_NE(ResultOf(Reverse<2>), Countdown());
  EXPECT_NE(ResultOf(Reverse<3>), Countdown());
}

TEST_F(Emulator, CatchesADivergentBarrier) {
  const auto kernel = +[](int*) {
    if (threadIdx.x < kThreads / 2) __syncthreads();
  };
  EXPECT_DEATH(ResultOf(kernel), "divergent barrier");
}

TEST_F(Emulator, CatchesAShuffleWithALaneThatHasLeft) {
  const auto kernel = +[](int* result) {
    if (threadIdx.x != 7) result[threadIdx.x] = __shfl_xor_sync(~0U, 1, 1);
  };
  EXPECT_DEATH(ResultOf(kernel), "divergent barrier");
}

TEST_F(Emulator, CatchesAMissingStreamWait) {
  Launch(1, kThreads, WriteCountdown, data_);
  cudaStream_t other = NewStream();
  EXPECT_NE(Fetch(other), Countdown());
  cudaStreamSynchronize(stream_);
  EXPECT_EQ(Fetch(other), Countdown());
}

TEST_F(Emulator, AnEventOrdersOnlyTheWorkBeforeIt) {
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  Launch(1, kThreads, WriteCountdown, data_);
  cudaEventRecord(event, stream_);
  cudaStream_t other = NewStream();
  cudaStreamWaitEvent(other, event);
  cudaMemsetAsync(data_, 0, kThreads * sizeof(int), stream_);
  cudaEventRecord(event, stream_);
  EXPECT_EQ(Fetch(other), Countdown());
  cudaEventSynchronize(event);
  EXPECT_EQ(Fetch(other), std::vector<int>(kThreads));
  cudaEventDestroy(event);
}

TEST_F(Emulator, CopiesPinnedMemoryLateAndPageableMemoryAtOnce) {
  int* pinned = NewPinned();
  int pageable = *pinned = 1;
  cudaMemcpyAsync(data_, pinned, sizeof(int), cudaMemcpyHostToDevice, stream_);
  cudaMemcpyAsync(data_ + 1, &pageable, sizeof(int), cudaMemcpyHostToDevice, stream_);
  pageable = *pinned = 2;
  const std::vector<int> got = Fetch(stream_);
  EXPECT_EQ(got[0], 2);
  EXPECT_EQ(got[1], 1);
  EXPECT_DEATH((cudaMemcpyAsync(pinned, data_, sizeof(int), cudaMemcpyDeviceToHost, stream_),
                cudaFreeHost(pinned), cudaStreamSynchronize(stream_)),
               "not within an allocation");
  cudaFreeHost(pinned);
}

TEST_F(Emulator, AGraphFreezesArgumentsButNotMemory) {
  int* pinned = NewPinned();
  int step = 10;
  cudaGraphExec_t graph = Captured([&] {
    cudaMemcpyAsync(data_, pinned, sizeof(int), cudaMemcpyHostToDevice, stream_);
    Launch(
        1, 1, +[](int* sum, int term) { *sum += term; }, data_, step);
    cudaMemcpyAsync(pinned, data_, sizeof(int), cudaMemcpyDeviceToHost, stream_);
  });
  step = *pinned = 1;
  cudaStreamSynchronize(stream_);
  const doppio::simt::Counters before = DoppioCudaEmulatorCounters();
  cudaGraphLaunch(graph, stream_);
  cudaGraphLaunch(graph, stream_);
  EXPECT_EQ(*pinned, 1);
  cudaStreamSynchronize(stream_);
  EXPECT_EQ(*pinned, 21);
  Launch(1, kThreads, WriteCountdown, data_);
  cudaFreeHost(NewPinned());
  const doppio::simt::Counters made = DoppioCudaEmulatorCounters() - before;
  EXPECT_EQ((std::vector{made.graph_launches, made.kernel_launches, made.copies, made.allocations,
                         made.waits}),
            (std::vector<int64_t>{2, 1, 0, 1, 1}));
  cudaFreeHost(pinned);
}

TEST_F(Emulator, WhatAGraphCannotHoldInvalidatesTheCapture) {
  int pageable = 0;
  void* data = nullptr;
  const std::vector<std::function<cudaError_t()>> calls = {
      [&] { return cudaStreamSynchronize(stream_); },
      [&] { return cudaStreamSynchronize(NewStream()); },
      [&] { return cudaMalloc(&data, 4); },
      [&] { return cudaMallocHost(&data, 4); },
      [&] { return cudaFreeAsync(data_, stream_); },
      [&] { return cudaMemcpyAsync(data_, &pageable, 4, cudaMemcpyHostToDevice, stream_); },
      [&] { return cudaMemcpyAsync(&pageable, data_, 4, cudaMemcpyDeviceToHost, stream_); },
      [&] { return cudaMemsetAsync(data_, 0, 4, cudaStreamLegacy); }};
  for (const auto& call : calls) {
    const auto queue = [&] {
      EXPECT_NE(call(), cudaSuccess);
      EXPECT_EQ(Launch(1, 1, WriteCountdown, data_), cudaErrorStreamCaptureInvalidated);
    };
    EXPECT_EQ(Captured(queue), nullptr);
  }
  EXPECT_NE(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeRelaxed), cudaSuccess);
  EXPECT_EQ(ResultOf(WriteCountdown), Countdown());
}

TEST_F(Emulator, AnotherThreadBreaksACaptureAsItsModeSays) {
  const auto wait = [] { std::thread([] { cudaStreamSynchronize(NewStream()); }).join(); };
  const auto wait_for_all = [] { std::thread(cudaDeviceSynchronize).join(); };
  EXPECT_EQ(Captured(wait, cudaStreamCaptureModeGlobal), nullptr);
  EXPECT_NE(Captured(wait, cudaStreamCaptureModeThreadLocal), nullptr);
  EXPECT_EQ(Captured(wait_for_all, cudaStreamCaptureModeRelaxed), nullptr);
}

TEST_F(Emulator, CatchesAGraphThatRefersToFreedMemory) {
  cudaGraphExec_t graph = Captured([&] { Launch(1, kThreads, WriteCountdown, data_); });
  cudaFree(data_);
  const auto run = [&] { cudaGraphLaunch(graph, stream_), cudaStreamSynchronize(stream_); };
  EXPECT_DEATH(run(), "not within an allocation");
  void* again = nullptr;
  cudaMalloc(&again, kThreads * sizeof(int));
  ASSERT_EQ(again, data_);
  EXPECT_DEATH(run(), "now belongs to another allocation");
}

TEST_F(Emulator, CatchesAFreeThatOvertakesAKernel) {
  Launch(1, kThreads, WriteCountdown, data_);
  cudaFreeAsync(data_, NewStream());
  EXPECT_DEATH(cudaStreamSynchronize(stream_), "not within an allocation");
}

// ASan stops it at the write. Without it, the free finds the guard bytes changed.
TEST_F(Emulator, CatchesAnOverrun) {
  const auto kernel = +[](int* result) { result[threadIdx.x] = 0; };
  EXPECT_DEATH((ResultOf(kernel, kThreads + 1), cudaFreeAsync(data_, stream_)),
               "overrun|use-after-poison");
}

#ifdef __SANITIZE_ADDRESS__
TEST_F(Emulator, CatchesAnOverrunOfSharedMemory) {
  const auto kernel = +[](int* result) { *result = dynamic_shared[kThreads / 4].x; };
  EXPECT_DEATH(ResultOf(kernel), "use-after-poison");
}
#endif

TEST_F(Emulator, CatchesAHostReadOfDeviceMemory) {
  EXPECT_EQ(ResultOf(WriteCountdown), Countdown());
  EXPECT_DEATH(std::exit(*static_cast<volatile int*>(data_) - (kThreads - 1)), "");
}

TEST_F(Emulator, CatchesAHostPointerInAKernelsArgument) {
  struct Job {
    char tag;
    int* result;
  };
  std::vector<int> host(1);
  Launch(
      1, 1, +[](Job job) { *job.result = 0; }, Job{'a', host.data()});
  EXPECT_DEATH(cudaStreamSynchronize(stream_), "is in host memory");
}

TEST_F(Emulator, RefusesTheLaunchesThatAGpuWould) {
  EXPECT_NE(Launch(0, 1, WriteCountdown, data_), cudaSuccess);
  EXPECT_NE(Launch(dim3(1, 65536), 1, WriteCountdown, data_), cudaSuccess);
  EXPECT_NE(Launch(1, 1025, WriteCountdown, data_), cudaSuccess);
}

TEST_F(Emulator, ShufflesAndVotesWithinAWarp) {
  const std::vector<int> got = ResultOf(+[](int* result) {
    const int thread = static_cast<int>(threadIdx.x);
    result[thread] = __shfl_xor_sync(~0U, thread, 3) + 1000 * __shfl_up_sync(~0U, thread, 2) +
                     1000000 * __popc(__ballot_sync(~0U, thread % 32 < thread / 32 ? 1 : 0));
  });
  for (int i = 0; i < kThreads; ++i) {
    EXPECT_EQ(got[i], (i ^ 3) + 1000 * (i % 32 < 2 ? i : i - 2) + 1000000 * (i / 32));
  }
}

}  // namespace
