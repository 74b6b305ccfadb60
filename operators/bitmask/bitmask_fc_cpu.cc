// BitmaskFC and its gradient have four kernels, and take the one with the lowest estimated cost.
// "in registers" and "panels" expand the parts at every run. "sparse" and "dense" pack them once,
// and again whenever one of them is written, which is also when those two check them.
#include "doppio/kernels/gemm/gemm.h"
#include "doppio/kernels/gemm/partition.h"
#include "doppio/kernels/sparse/cost.h"
#include "doppio/kernels/sparse/product.h"
#include "doppio/operators/bitmask/expand.h"

namespace doppio::ops {
namespace {

// Y = X * transpose(W) + b, or for the gradient dX = dY * W. Its kernels take the inputs of
// BitmaskFC.
class BitmaskProduct {
 public:
  BitmaskProduct(const BitmaskFCParams& params, bool gradient, const CpuDevice& cpu)
      : params_(params),
        gradient_(gradient),
        cpu_(cpu),
        m_(params.m),
        k_(gradient ? params.w.rows : params.w.columns),
        n_(gradient ? params.w.columns : params.w.rows),
        bias_(params.bias && !gradient),
        panel_(gradient ? PanelSize{256, 128} : PanelSize{64, 1024}) {}

  Kernel Fastest() const {
    if (!has_terms()) return WithoutTerms();
    const SparseSize size = sparse_size();
    const ProductCosts costs(m_, size, cpu_.threads);
    const double expanding = costs.Expanding(params_.w.bytes(), fits_registers());
    // Small weights are packed in microseconds, which buys an eager call the same bits as a net.
    constexpr size_t kSmallBytes = 512 << 10;
    if (!cpu_.reuses_packing && dense_bytes() > kSmallBytes) {
      const bool pays = costs.Sparse() + costs.SparsePacking() < expanding;
      return pays && size.MostBytes() <= dense_bytes() ? Sparse() : Expanding();
    }
    const double dense = costs.Dense(/*packed=*/packs_dense());
    if (costs.Sparse() < std::min(dense, expanding) && size.MostBytes() <= dense_bytes())
      return Sparse();
    return dense < expanding ? Dense() : Expanding();
  }

  Kernel Expanding() const {
    if (!has_terms()) return WithoutTerms();
    return fits_registers() ? PrepareInRegisters(params_) : InPanels();
  }

 private:
  static constexpr int kValues = 1;
  static constexpr int kBias = 5;

  bool has_terms() const { return m_ > 0 && k_ > 0 && n_ > 0; }
  bool fits_registers() const { return !gradient_ && m_ <= kMaxRowsInRegisters; }
  SparseSize sparse_size() const { return params_.w.AsSparse(/*transpose=*/gradient_); }
  size_t dense_bytes() const { return n_ * k_ * sizeof(float); }
  // Whether "dense" packs for the GEMM. If not, it runs FC's kernel on the plain matrix.
  bool packs_dense() const { return n_ % kPanelWidth == 0 || n_ > 16 * kPanelWidth; }

  BitmaskView Checked(const Buffers& io) const {
    const BitmaskView w(params_.w, io, kValues);
    w.Check();
    return w;
  }

  // Calls `use(panel, depth, outputs, spare scratch)` on each panel of W, seen as the B of a GEMM.
  // A thread owns some outputs, and goes through their depth in order.
  template <class Use>
  void ForEachPanel(const Buffers& io, int64_t work_per_weight, const Use& use) const {
    const BitmaskView w = Checked(io);
    const int64_t unit = gradient_ ? 2 * kPanelWidth : kPanelWidth;
    ParallelFor(internal::CeilDiv(n_, unit), unit * k_ * work_per_weight, [&](Share share) {
      std::byte* const scratch = io.scratch + share.worker * worker_bytes();
      auto* const dense = reinterpret_cast<float*>(scratch);
      const auto pass_on = [&](Interval rows, Interval columns) {
        if (gradient_)
          return use({dense, panel_.stride()}, rows, columns, scratch + panel_.bytes());
        use({dense, 1, panel_.stride()}, columns, rows, scratch + panel_.bytes());
      };
      const Interval outputs = {share.begin * unit, std::min(share.end * unit, n_)};
      const Interval depth = {0, k_};
      ExpandPanels(w, gradient_ ? depth : outputs, gradient_ ? outputs : depth, panel_, dense,
                   std::cref(pass_on));
    });
  }
  size_t worker_bytes() const { return 2 * panel_.bytes(); }

  // `product` takes (X, packed weights, the rest of `inputs`).
  Kernel WithPacking(const Kernel& product, std::string name, size_t bytes, Kernel::Function pack,
                     std::vector<Slot> inputs) const {
    inputs.insert(inputs.begin(), {In(0), {Slot::Area::kPacked, 0}});
    Kernel kernel = Rewired(product, std::move(inputs), {Out(0)});
    kernel.name = name;
    kernel.packing = {kValues, bytes, std::move(pack), std::move(name), /*input_count=*/4};
    return kernel;
  }

  Kernel Sparse() const {
    const auto pack = [*this](const Buffers& io) {
      PackSparse(Checked(io).AsMatrix(), /*transpose=*/gradient_, io.packed);
    };
    return WithPacking(PrepareSparseProduct({m_, sparse_size()}, cpu_), "sparse",
                       sparse_size().MostBytes(), pack, {Chain::None(), In(kBias)});
  }

  Kernel Dense() const {
    Kernel kernel = packs_dense() ? PackedDense() : PlainDense();
    kernel.scratch_bytes = std::max(kernel.scratch_bytes, cpu_.threads * worker_bytes());
    return kernel;
  }

  Kernel PlainDense() const {
    const auto pack = [*this](const Buffers& io) {
      ForEachPanel(io, 1, [&](const MatrixView& panel, Interval depth, Interval outputs, void*) {
        const auto [rows, columns] =
            gradient_ ? std::pair(depth, outputs) : std::pair(outputs, depth);
        auto* const first = reinterpret_cast<float*>(io.packed) + columns.begin;
        for (int64_t i = 0; i < rows.size(); ++i) {
          std::copy_n(panel.first.as<float>() + i * panel.stride(), columns.size(),
                      first + (rows.begin + i) * params_.w.columns);
        }
      });
    };
    GemmParams gemm = GemmParams::Dense(m_, k_, n_, false, /*transpose_b=*/!gradient_);
    gemm.bias = bias_;
    return WithPacking(PrepareGemm(gemm, cpu_), "dense", dense_bytes(), pack, {In(kBias)});
  }

  // Padding the last outputs to the GEMM's width would take more than the dense bytes. So they are
  // kept as a plain [k, rest] after the others, and are padded at every run.
  Kernel PackedDense() const {
    const int64_t rest = n_ % kPanelWidth;
    const int64_t whole = n_ - rest;
    const GemmConfig config = Float32GemmConfig();
    const auto pack = [=, *this](const Buffers& io) {
      auto* const b = reinterpret_cast<float*>(io.packed);
      ForEachPanel(io, 1, [&](const MatrixView& panel, Interval depth, Interval outputs, void*) {
        const int64_t count = std::min(outputs.end, whole) - outputs.begin;
        config.pack_b(panel, depth.size(), count,
                      b + outputs.begin * k_ + depth.begin * kPanelWidth, k_ * kPanelWidth);
        for (int64_t j = count; j < outputs.size(); ++j) {
          float* const last = b + whole * k_ + depth.begin * rest + j - count;
          for (int64_t i = 0; i < depth.size(); ++i)
            last[i * rest] = *panel.From(i, j).first.as<float>();
        }
      });
    };
    const auto run = [=, *this, partition = GemmPartition::Fine({1, m_, n_, k_}, cpu_.threads)](
                         const Buffers& io) {
      const auto* const b = io.in<float>(1);
      auto* const padded = reinterpret_cast<float*>(io.scratch);
      partition.ForEachPart([&](const GemmPart& part, int worker) {
        const auto multiply = [&](Interval outputs, const float* panels) {
          if (outputs.size() <= 0) return;
          config.gemm({part.rows.size(),
                       outputs.size(),
                       {io.in<float>(0) + part.rows.begin * k_, k_, k_},
                       panels,
                       io.out<float>(0) + part.rows.begin * n_ + outputs.begin,
                       n_,
                       Epilogue{.shift = io.in<float>(2)}.From(outputs.begin, 0)});
        };
        const auto [begin, end] = part.columns;
        multiply({begin, std::min(end, whole)}, b + begin * k_);
        if (end <= whole) return;
        float* const last = padded + worker * k_ * kPanelWidth;
        config.pack_b({b + whole * k_, rest}, k_, rest, last, 0);
        multiply({whole, end}, last);
      });
    };
    const size_t scratch_bytes = rest > 0 ? cpu_.threads * k_ * kPanelWidth * sizeof(float) : 0;
    return WithPacking({"", run, scratch_bytes}, "dense", dense_bytes(), pack, {In(kBias)});
  }

  // A long sum is split into parts, to keep its rounding error within GEMM's bound.
  Kernel InPanels() const {
    const int64_t part_depth = kBlocksPerSum * (gradient_ ? panel_.rows : panel_.columns);
    const auto run = [*this, part_depth, config = Float32GemmConfig()](const Buffers& io) {
      ForEachPanel(io, m_, [&](const MatrixView& panel, Interval depth, Interval outputs, void* b) {
        config.pack_b(panel, depth.size(), outputs.size(), b, depth.size() * kPanelWidth);
        float* const y = io.out<float>(0) + depth.begin / part_depth * m_ * n_ + outputs.begin;
        const Epilogue epilogue = {
            .shift = bias_ && depth.begin == 0 ? io.in<float>(kBias) + outputs.begin : nullptr,
            .residual = depth.begin % part_depth > 0 ? y : nullptr};
        config.gemm({m_,
                     outputs.size(),
                     {io.in<float>(0) + depth.begin, depth.size(), k_},
                     static_cast<const float*>(b),
                     y,
                     n_,
                     epilogue});
      });
    };
    return SummingParts({"panels", run, cpu_.threads * worker_bytes()},
                        internal::CeilDiv(k_, part_depth), m_ * n_, cpu_);
  }

  Kernel WithoutTerms() const {
    return {"bias", [*this](const Buffers& io) {
              Checked(io);
              for (int64_t i = 0; i < m_ * n_; ++i)
                io.out<float>(0)[i] = bias_ ? io.in<float>(kBias)[i % n_] : 0;
            }};
  }

  BitmaskFCParams params_;
  bool gradient_;
  CpuDevice cpu_;
  // X is [m, k] and Y is [m, n].
  int64_t m_;
  int64_t k_;
  int64_t n_;
  bool bias_;
  PanelSize panel_;
};

}  // namespace

double BitmaskFCShapes::Bytes(const BitmaskFCParams& params) {
  const auto& [w, m, bias] = params;
  const size_t parts = w.bytes() + w.shape.rank() * sizeof(int64_t);
  const size_t weights = std::min(parts, w.AsSparse(false).MostBytes());
  const double floats = static_cast<double>(m) * static_cast<double>(w.rows + w.columns) +
                        static_cast<double>(bias ? w.rows : 0);
  return static_cast<double>(weights) + sizeof(float) * floats;
}

Kernel BitmaskFC::Cpu(const BitmaskFCParams& params, const CpuDevice& cpu) {
  return BitmaskProduct(params, /*gradient=*/false, cpu).Fastest();
}

Kernel BitmaskFC::CpuWithoutPacking(const BitmaskFCParams& params, const CpuDevice& cpu) {
  return BitmaskProduct(params, /*gradient=*/false, cpu).Expanding();
}

Kernel BitmaskFCGradient::Cpu(const BitmaskFCParams& params, const CpuDevice& cpu) {
  const Kernel product = BitmaskProduct(params, /*gradient=*/true, cpu).Fastest();
  const Slot dy = In(5);
  Chain chain;
  chain.Add(product, {dy, In(1), In(2), In(3), In(4)}, {Out(0)});
  if (params.bias) chain.Add(PrepareReduction(params.BiasGradient(), cpu), {dy}, {Out(1)});
  return chain.Finish(product.name);
}

}  // namespace doppio::ops
