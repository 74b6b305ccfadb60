#include "doppio/kernels/conv/window_matrix_cuda.h"

#include "doppio/kernels/conv/window_kernels.h"
#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/gemm/cublas.h"

namespace doppio::ops {
namespace {

// A matrix for each group of a convolution. `Element` is float for those that are written.
template <class Element>
struct GroupMatrices {
  Element* buffer;
  GemmOperand layout;
  int64_t group_stride;

  GroupMatrices Transposed() const {
    GroupMatrices flipped = *this;
    flipped.layout.transposed = !layout.transposed;
    return flipped;
  }
};

// With M for the window matrix, the passes are Y = M W', dW = dY' M and dM = dY W in each group.
//
// With channels last the whole batch is one matrix. With channels first each image has its own, and
// M and Y are stored transposed.
class WindowProducts {
 public:
  WindowProducts(const Convolution& conv, DType type, const CudaDevice& gpu)
      : conv_(conv),
        type_(type),
        cublas_(gpu, type),
        windows_{conv.window.channels_last, conv.window.channels_last ? conv.window.batch : 1,
                 conv.groups, conv.window.channels / conv.groups, conv.window.ThreeExtents()},
        filters_(conv.filters / conv.groups),
        depth_(conv.depth()),
        rows_(windows_.images * conv.window.Product(&Extent::out)) {
    // A slab has work for every multiprocessor, and stays in a large GPU's cache.
    const int64_t bytes = int64_t{internal::CudaStream::Of(gpu).gpu().multiprocessors} << 18;
    const int64_t slabs = internal::CeilDiv(rows_, std::max<int64_t>(bytes / row_bytes(), 1));
    slab_rows_ = internal::CeilDiv(rows_, slabs);
  }

  std::string name() const { return "window matrix, " + cublas_.name(); }
  size_t scratch_bytes() const { return cublas_.scratch_bytes() + slab_rows_ * row_bytes(); }

  void Forward(const Buffers& io) const {
    ForEachSlab([&](const Slab& slab) {
      Multiply(io, slab.rows.size(), depth_, filters_, Filled(io, slab),
               OfW(io.inputs[1]).Transposed(), OfY(io.out<float>(0), slab), /*accumulate=*/false);
    });
  }

  void FilterGradient(const Buffers& io) const {
    ForEachSlab([&](const Slab& slab) {
      Multiply(io, filters_, slab.rows.size(), depth_, OfY(io.inputs[1], slab).Transposed(),
               Filled(io, slab), OfW(io.out<float>(0)),
               /*accumulate=*/slab.image > 0 || slab.rows.begin > 0);
    });
  }

  // Adds to dX.
  void AddInputGradient(const Buffers& io) const {
    float* terms = static_cast<float*>(SlabMemory(io));
    ForEachSlab([&](const Slab& slab) {
      Multiply(io, slab.rows.size(), filters_, depth_, OfY(io.inputs[1], slab), OfW(io.inputs[0]),
               OfM(terms, slab), /*accumulate=*/false);
      cuda::AddWindows(QueueOf(io), windows_, slab.rows, terms, PixelsUnder(slab.rows),
                       io.out<float>(0) + OffsetInX(slab));
    });
  }

 private:
  using Operands = GroupMatrices<const void>;

  struct Slab {
    int64_t image;
    Interval rows;
  };

  int64_t row_bytes() const { return conv_.groups * depth_ * static_cast<int64_t>(SizeOf(type_)); }
  void* SlabMemory(const Buffers& io) const { return io.scratch + cublas_.scratch_bytes(); }
  int64_t OffsetInX(const Slab& slab) const {
    return slab.image * conv_.window.channels * conv_.window.Product(&Extent::in);
  }

  template <class Visit>
  void ForEachSlab(const Visit& visit) const {
    for (int64_t image = 0; image < conv_.window.batch; image += windows_.images) {
      for (int64_t first = 0; first < rows_; first += slab_rows_)
        visit({image, {first, std::min(first + slab_rows_, rows_)}});
    }
  }

  // The pixels of X that these rows read, in whole steps of the outermost spatial axis.
  Interval PixelsUnder(Interval rows) const {
    const Extent& e = conv_.window.extents[0];
    const auto pixel = [&](int64_t row, int64_t into_window) {
      const int64_t step = row / (conv_.window.Product(&Extent::out) / e.out);
      const int64_t position = e.Clamped(step % e.out * e.stride - e.pad_begin + into_window);
      return (step / e.out * e.in + position) * (conv_.window.Product(&Extent::in) / e.in);
    };
    return {pixel(rows.begin, 0), pixel(rows.end - 1, e.span())};
  }

  // [filters, depth]
  template <class Element>
  GroupMatrices<Element> OfW(Element* w) const {
    return {w, {.stride = depth_, .dtype = type_}, filters_ * depth_};
  }

  // [rows, filters]
  template <class Element>
  GroupMatrices<Element> OfY(Element* y, const Slab& slab) const {
    if (windows_.channels_last)
      return {y, {.stride = conv_.filters, .offset = slab.rows.begin * conv_.filters}, filters_};
    const int64_t offset = slab.image * conv_.filters * rows_ + slab.rows.begin;
    return {y, {.stride = rows_, .transposed = true, .offset = offset}, filters_ * rows_};
  }

  // [rows, depth]
  template <class Element>
  GroupMatrices<Element> OfM(Element* m, const Slab& slab) const {
    if (windows_.channels_last)
      return {m, {.stride = conv_.groups * depth_, .dtype = type_}, depth_};
    const int64_t rows = slab.rows.size();
    return {m, {.stride = rows, .transposed = true, .dtype = type_}, depth_ * rows};
  }

  // Fills the slab from X, which is the first input.
  Operands Filled(const Buffers& io, const Slab& slab) const {
    cuda::CopyWindows(QueueOf(io), windows_, slab.rows, io.in<float>(0) + OffsetInX(slab),
                      {SlabMemory(io), StorageOf(type_)});
    return OfM<const void>(SlabMemory(io), slab);
  }

  void Multiply(const Buffers& io, int64_t m, int64_t k, int64_t n, const Operands& a,
                const Operands& b, const GroupMatrices<float>& c, bool accumulate) const {
    if (c.layout.transposed)
      return Multiply(io, n, k, m, b.Transposed(), a.Transposed(), c.Transposed(), accumulate);
    cublas_.Multiply(io,
                     {m, k, n, a.layout.In(a.buffer), b.layout.In(b.buffer),
                      c.buffer + c.layout.offset, c.layout.stride},
                     accumulate, {conv_.groups, a.group_stride, b.group_stride, c.group_stride});
  }

  Convolution conv_;
  DType type_;
  Cublas cublas_;
  cuda::ConvWindows windows_;
  // The sizes of one group's matrices.
  int64_t filters_;
  int64_t depth_;
  int64_t rows_;
  int64_t slab_rows_;
};

}  // namespace

Kernel PrepareWindowProducts(ConvPass pass, const Convolution& conv, const CudaDevice& gpu,
                             DType filter_type) {
  const WindowProducts products(conv, filter_type, gpu);
  const Kernel zeros = PrepareZeros(conv.input().elements() * sizeof(float), gpu);
  const auto run = [=](const Buffers& io) {
    if (pass == ConvPass::kForward) return products.Forward(io);
    if (pass == ConvPass::kFilterGradient) return products.FilterGradient(io);
    zeros.run(io);
    products.AddInputGradient(io);
  };
  return {products.name(), run, products.scratch_bytes()};
}

}  // namespace doppio::ops
