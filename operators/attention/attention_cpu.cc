// Runs attention's blocks on the threads, and sums the gradients that several of them add to.
#include <atomic>

#include "doppio/operators/attention/attention.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/attention/attention_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/attention/backward-inl.h"
#include "doppio/operators/attention/forward-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class Worker>
size_t ScratchBytesOf(const AttentionParams& p) {
  Carver scratch;
  const Buffers none;
  const Worker measured(p, none, scratch);
  return scratch.bytes();
}

void Report(const AttentionParams& p, int64_t support, int64_t flops_per_key,
            SparsityStats* stats) {
  if (stats == nullptr || p.is_softmax()) return;
  stats->rows += p.rows();
  stats->support += support;
  stats->flops += static_cast<double>(support) * static_cast<double>(flops_per_key);
}

std::string KernelName(const AttentionParams& p) {
  return p.is_softmax() ? "softmax, in blocks" : "entmax, in blocks";
}

template <class T>
Kernel ForwardKernel(const AttentionParams& p, const CpuDevice& cpu) {
  const size_t bytes = ScratchBytesOf<ForwardPass<T>>(p);
  const int64_t workers =
      std::min(MostWorkers(p.batch * p.heads * p.keys, cpu.threads, bytes), BlockCount(p));
  const auto run = [=](const Buffers& io) HWY_ATTR {
    std::atomic<int64_t> support = 0;
    ParallelForOn(workers, BlockCount(p), BlockCost(p), [&](Share share) HWY_ATTR {
      Carver scratch(io.scratch + share.worker * bytes);
      ForwardPass<T> pass(p, io, scratch);
      int64_t size = 0;
      for (int64_t block = share.begin; block < share.end; ++block) size += pass.Run(block);
      support += size;
    });
    Report(p, support, 2 * p.value_width, io.stats);
  };
  return {KernelName(p), run, workers * bytes};
}

// The blocks of a key head all add to its dK and dV, so one thread runs them in turn. Where there
// are too few key heads for the threads, each is dealt out into *parts* with sums of their own. A
// *piece* is what a thread claims: one part, or a run of them that shares a copy of dMask.
template <class T>
class GradientKernel {
 public:
  GradientKernel(const AttentionParams& p, const CpuDevice& cpu)
      : p_(p),
        heads_(p.batch * p.key_heads),
        blocks_(p.group_size() * BlocksInHead(p)),
        dk_size_(p.keys * p.width),
        sums_size_(dk_size_ + p.keys * p.value_width),
        pass_bytes_(ScratchBytesOf<BackwardPass<T>>(p)),
        worker_bytes_(pass_bytes_ + (blocks_ > BlocksPerSum() ? Bytes(sums_size_) : 0)) {
    const bool shares_mask = p.mask_gradient && p.mask_elements < p.rows() * p.keys;
    const size_t copy_bytes = Bytes(sums_size_) + (shares_mask ? Bytes(p.mask_elements) : 0);
    const int64_t threads =
        MostWorkers(p.batch * p.heads * p.keys, cpu.threads, worker_bytes_, copy_bytes);
    if (heads_ % threads != 0) {
      parts_ = threads % heads_ == 0 ? threads / heads_ : internal::CeilDiv(4 * threads, heads_);
      parts_ = std::min(parts_, blocks_);
    }
    workers_ = std::min(threads, heads_ * parts_);
    pieces_ = shares_mask ? workers_ : heads_ * parts_;
    mask_copies_ = shares_mask ? pieces_ - 1 : 0;
  }

  size_t scratch_bytes() const {
    Carver scratch;
    Carve(scratch);
    return scratch.bytes();
  }

  void Run(const Buffers& io) const {
    Carver scratch(io.scratch);
    const Memory memory = Carve(scratch);
    if (p_.mask_gradient) std::fill_n(io.out<T>(3), p_.mask_elements, 0);
    std::fill_n(memory.mask_copies, mask_copies_ * p_.mask_elements, 0);
    const int64_t parts = heads_ * parts_;
    const int64_t cost = 2 * BlockCost(p_) * BlockCount(p_) / pieces_;
    ParallelForOn(workers_, pieces_, cost, [&](Share share) HWY_ATTR {
      std::byte* const own = memory.workers + share.worker * worker_bytes_;
      Carver own_scratch(own);
      BackwardPass<T> pass(p_, io, own_scratch);
      for (int64_t piece = share.begin; piece < share.end; ++piece) {
        T* const dmask = piece > 0 && mask_copies_ > 0
                             ? memory.mask_copies + (piece - 1) * p_.mask_elements
                             : io.out<T>(3);
        for (int64_t i = piece * parts / pieces_; i < (piece + 1) * parts / pieces_; ++i) {
          RunPart(pass, i, SumsOf(i, io, memory, dmask),
                  SumsIn(reinterpret_cast<T*>(own + pass_bytes_), dmask), memory.results);
        }
      }
    });
    AddUp(io, memory);
  }

 private:
  using Result = typename BackwardPass<T>::Result;

  struct Memory {
    std::byte* workers;
    T* part_sums;  // For all parts of a head but the first, which adds to the outputs.
    T* mask_copies;
    Result* results;  // One for each block.
  };

  static size_t Bytes(int64_t elements) { return internal::AlignUp(elements * sizeof(T)); }

  // Every query may add to one key. Summing about a thousand at a time keeps that accurate.
  int64_t BlocksPerSum() const { return 1024 / BlockQueries(p_); }

  Memory Carve(Carver& scratch) const {
    return {scratch.Take<std::byte>(workers_ * worker_bytes_),
            scratch.Take<T>(heads_ * (parts_ - 1) * sums_size_),
            scratch.Take<T>(mask_copies_ * p_.mask_elements), scratch.Take<Result>(BlockCount(p_))};
  }

  GradientSums<T> SumsIn(T* memory, T* dmask) const {
    return {{memory, p_.width}, {memory + dk_size_, p_.value_width}, dmask};
  }

  GradientSums<T> SumsOf(int64_t part, const Buffers& io, const Memory& memory, T* dmask) const {
    const int64_t head = part / parts_;
    if (part % parts_ > 0) return SumsIn(memory.part_sums + (part - head - 1) * sums_size_, dmask);
    return {{io.out<T>(1) + head * dk_size_, p_.width},
            {io.out<T>(2) + head * (sums_size_ - dk_size_), p_.value_width},
            dmask};
  }

  void Add(const GradientSums<T>& from, int64_t key, int64_t end, const GradientSums<T>& to) const {
    AddInto(from.dk[key], (end - key) * p_.width, to.dk[key]);
    AddInto(from.dv[key], (end - key) * p_.value_width, to.dv[key]);
  }

  // A part takes every parts_-th block, since causal blocks differ in their work.
  void RunPart(BackwardPass<T>& pass, int64_t part, const GradientSums<T>& total,
               const GradientSums<T>& recent, Result* results) const {
    const int64_t first = part / parts_ * blocks_ + part % parts_;
    const int64_t end = (part / parts_ + 1) * blocks_;
    for (int64_t block = first; block < end;) {
      const bool is_first = block == first;
      const GradientSums<T>& sums = is_first ? total : recent;
      std::fill(sums.dk[0], sums.dk[p_.keys], 0);
      std::fill(sums.dv[0], sums.dv[p_.keys], 0);
      for (int64_t i = 0; i < BlocksPerSum() && block < end; ++i, block += parts_)
        results[block] = pass.Run(block, sums);
      if (!is_first) Add(recent, 0, p_.keys, total);
    }
  }

  // In a fixed order, so that it does not matter which thread ran what.
  void AddUp(const Buffers& io, const Memory& memory) const {
    const int64_t row_cost = (parts_ - 1) * heads_ * (p_.width + p_.value_width);
    ParallelFor(p_.keys, row_cost, [&](Share keys) HWY_ATTR {
      for (int64_t part = 0; part < heads_ * parts_; ++part) {
        if (part % parts_ == 0) continue;
        Add(SumsOf(part, io, memory, nullptr), keys.begin, keys.end,
            SumsOf(part - part % parts_, io, memory, nullptr));
      }
    });
    for (int64_t i = 0; i < mask_copies_; ++i)
      AddInto(memory.mask_copies + i * p_.mask_elements, p_.mask_elements, io.out<T>(3));

    const int64_t blocks = BlocksInHead(p_);
    for (int64_t i = 0; io.out<T>(4) != nullptr && i < p_.alpha_elements; ++i) {
      double sum = 0;
      for (int64_t head = i; head < p_.batch * p_.heads; head += p_.alpha_elements) {
        for (const Result& result : std::span(memory.results + head * blocks, blocks))
          sum += result.dalpha;
      }
      io.out<T>(4)[i] = static_cast<T>(sum);
    }
    if (io.stats == nullptr) return;
    int64_t support = 0;
    for (const Result& result : std::span(memory.results, BlockCount(p_)))
      support += result.support;
    Report(p_, support, 6 * p_.width + 4 * p_.value_width, io.stats);
  }

  AttentionParams p_;
  int64_t heads_;   // The key heads of the whole batch.
  int64_t blocks_;  // Of one key head.
  int64_t dk_size_;
  int64_t sums_size_;
  size_t pass_bytes_;
  size_t worker_bytes_;
  int64_t workers_ = 1;
  int64_t parts_ = 1;  // Of one key head.
  int64_t pieces_ = 1;
  int64_t mask_copies_ = 0;
};

Kernel AttentionKernel(const AttentionParams& p, const CpuDevice& cpu) {
  return kFloats.Visit(p.dtype, [&]<class T>(T) { return ForwardKernel<T>(p, cpu); });
}

Kernel AttentionGradientKernel(const AttentionParams& p, const CpuDevice& cpu) {
  return kFloats.Visit(p.dtype, [&]<class T>(T) -> Kernel {
    const GradientKernel<T> kernel(p, cpu);
    return {KernelName(p), [kernel](const Buffers& io) { kernel.Run(io); }, kernel.scratch_bytes()};
  });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(AttentionKernel);
HWY_EXPORT(AttentionGradientKernel);

Kernel PrepareAttention(const AttentionParams& params, const CpuDevice& cpu) {
  return HWY_DYNAMIC_DISPATCH(AttentionKernel)(params, cpu);
}

Kernel PrepareAttentionGradient(const AttentionParams& params, const CpuDevice& cpu) {
  return HWY_DYNAMIC_DISPATCH(AttentionGradientKernel)(params, cpu);
}

}  // namespace doppio::ops
#endif
