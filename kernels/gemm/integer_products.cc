#include "doppio/kernels/gemm/integer_products.h"

#include "doppio/kernels/gemm/integer_epilogue.h"

namespace doppio::ops {
namespace {

// A thread's scratch memory. The rows that it has gathered follow it.
struct alignas(64) IntegerWorker {
  std::array<int32_t, kBlockRows * kMaxNr> sums;
  // The rows that it had last. Its next part often has the same.
  int64_t product;
  int64_t first_row;

  uint8_t* gathered() { return reinterpret_cast<uint8_t*>(this + 1); }
};

class IntegerMultiplier {
 public:
  IntegerMultiplier(IntegerProducts products, const Requantization& how, int threads,
                    const IntegerConfig& config)
      : products_(std::move(products)),
        epilogue_(how),
        partition_(GemmPartition::Fine(products_.size, threads)),
        multiply_(config.multiply),
        quads_(config.Quads(depth())),
        panel_bytes_(config.PanelBytes(depth())),
        workers_(partition_.workers(threads)) {
    // The micro-kernels read whole quads, which must not end outside A.
    if (!products_.gather && depth() != quads_ * kQuad) {
      products_.gather = [depth = depth(), stride = products_.a_stride](const RowsToGather& g) {
        for (int64_t i = 0; i < g.rows.size(); ++i)
          std::copy_n(g.a + g.a_offset + (g.rows.begin + i) * stride, depth,
                      g.to + i * g.to_stride);
      };
    }
    if (!products_.gather) return;
    products_.a_stride = static_cast<int64_t>(internal::AlignUp(quads_ * kQuad));
    const int64_t rows = std::min(products_.size.rows, kBlockRows);
    worker_bytes_ += internal::AlignUp(rows * products_.a_stride + RowsToGather::kSlack);
  }

  size_t scratch_bytes() const { return workers_ * worker_bytes_; }

  void operator()(const Buffers& io) const {
    const auto worker_at = [&](int64_t i) -> IntegerWorker& {
      return *reinterpret_cast<IntegerWorker*>(io.scratch + i * worker_bytes_);
    };
    for (int64_t i = 0; i < workers_; ++i) worker_at(i).product = -1;
    partition_.ForEachPart(
        [&](const GemmPart& part, int worker) { Multiply(io, part, worker_at(worker)); });
  }

 private:
  int64_t depth() const { return products_.size.depth; }

  void Multiply(const Buffers& io, const GemmPart& part, IntegerWorker& worker) const {
    const IntegerProducts::Offsets at = products_.locate(part.product);
    const uint8_t* const a = RowsOfA(io, part, at.a, worker);
    const int64_t rows = part.rows.size();
    // With few terms the epilogue takes as long as the product, and its sums should be in L1.
    const int64_t most_rows = depth() <= 256 ? kBlockRows / 2 : kBlockRows;
    const int64_t stride = products_.c_stride;
    for (int64_t column = part.columns.begin; column < part.columns.end; column += kMaxNr) {
      const int64_t columns = std::min(kMaxNr, part.columns.end - column);
      const std::byte* const panels =
          io.in<std::byte>(IntegerInput::kPacked) + at.packed + column / kPanelWidth * panel_bytes_;
      const ColumnTerms terms =
          epilogue_.TermsOf(io, panels, panel_bytes_, at.column + column, columns);
      const int64_t ahead =
          column + columns < products_.size.columns ? kMaxNr : rows * stride - column;
      for (int64_t row = 0; row < rows; row += most_rows) {
        const IntegerBlock block = {
            reinterpret_cast<const std::byte*>(a + row * products_.a_stride),
            products_.a_stride,
            std::min(most_rows, rows - row),
            quads_,
            PanelAt(panels, 0).weights(),
            panel_bytes_,
            PanelsOf(columns),
            worker.sums.data(),
            kMaxNr};
        multiply_(block);
        IntegerEpilogue::SubtractZeroPoints(terms, block, depth());
        epilogue_.Store(io, terms,
                        {block.sums, block.rows, at.c + (part.rows.begin + row) * stride + column,
                         stride, ahead});
      }
    }
  }

  const uint8_t* RowsOfA(const Buffers& io, const GemmPart& part, int64_t offset,
                         IntegerWorker& worker) const {
    const auto* const a = io.in<uint8_t>(IntegerInput::kA);
    if (!products_.gather) return a + offset + part.rows.begin * products_.a_stride;
    if (worker.product != part.product || worker.first_row != part.rows.begin) {
      worker.product = part.product;
      worker.first_row = part.rows.begin;
      products_.gather({a, offset, epilogue_.ZeroPointOfA(io), part.rows, worker.gathered(),
                        products_.a_stride});
    }
    return worker.gathered();
  }

  IntegerProducts products_;
  IntegerEpilogue epilogue_;
  GemmPartition partition_;
  IntegerBlockFunction multiply_;
  int64_t quads_;
  int64_t panel_bytes_;
  int64_t workers_;
  size_t worker_bytes_ = sizeof(IntegerWorker);
};

}  // namespace

Kernel PrepareIntegerProducts(const IntegerProducts& products, const Requantization& how,
                              const CpuDevice& cpu, const IntegerConfig& config) {
  Kernel kernel = {
      .name = std::string(config.name), .run = [](const Buffers&) {}, .operand_type = DType::kInt8};
  const GemmSize& size = products.size;
  if (size.count == 0 || size.rows == 0 || size.columns == 0) return kernel;
  const IntegerMultiplier multiplier(products, how, cpu.threads, config);
  kernel.run = multiplier;
  kernel.scratch_bytes = multiplier.scratch_bytes();
  return kernel;
}

Kernel PrepareGemm(const GemmParams& g, const Requantization& how, const CpuDevice& cpu,
                   const IntegerConfig& config) {
  const auto locate = [g](int64_t product) -> IntegerProducts::Offsets {
    const Odometer at(g.batch, product);
    return {g.a.offset + at.a(), g.b.offset + at.b(), product * g.m * g.n, 0};
  };
  return PrepareIntegerProducts(
      {{g.BatchShape().elements(), g.m, g.n, g.k}, locate, g.n, g.a.stride}, how, cpu, config);
}

}  // namespace doppio::ops
