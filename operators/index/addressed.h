// Gathers and scatters whose indices are not simply rows along one axis. Each first *locates*: it
// turns its indices into numbers of rows in X. After that they share their kernels.
#pragma once

#include "doppio/operators/index/lookups.h"

namespace doppio::ops {

// One of the loops of index_loops.h that locate.
struct Locator {
  LoopBody body;
  Loop loop;

  // Returns where the numbers of the rows will be.
  Slot AddTo(Chain& chain, const Toolkit& tools, Slot indices) const {
    const Slot rows = chain.Temporary(loop.count * sizeof(int64_t));
    chain.Add(tools.ForEach(body, loop), {indices}, {rows});
    return rows;
  }
};

struct AddressedGather {
  struct Params {
    BatchGather::Params gather;
    std::optional<Locator> locator;  // None if the indices can serve as they are.
  };

  static double Bytes(const Params& params) { return BatchGather::Bytes(params.gather); }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
};

struct GatherElements : AddressedGather {
  static constexpr std::string_view kName = "GatherElements";
  static constexpr std::string_view kDoc =
      "Takes an element for each index. Along axis 1, Y[i, j, k] = X[i, indices[i, j, k], k].";
  int64_t axis = 0;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct GatherND : AddressedGather {
  static constexpr std::string_view kName = "GatherND";
  static constexpr std::string_view kDoc = "Takes the slice of X that each tuple of indices names.";
  int64_t batch_dims = 0;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

// The updates of an element are applied in their order. Only the CPU takes means.
struct AddressedScatter {
  enum class Update : uint8_t { kAssign, kAdd, kMul, kMax, kMin, kMean };

  struct Params {
    Locator locator;
    Lookup lookup;
    TensorSpec y;
    Update update;
  };

  static double Flops(const Params& params) {
    return PerElement(params.update == Update::kAssign ? 0 : 1,
                      {params.lookup.count, params.lookup.inner});
  }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static std::optional<Kernel> Cuda(const Params& params, const CudaDevice& gpu);
};

struct ReducingScatter : AddressedScatter {
  std::string reduction = "none";

  void Describe(Schema& op, std::string_view indices, std::string_view updates);
  Update UpdateOf(const InputSpec& x) const;
};

struct ScatterElements : ReducingScatter {
  static constexpr std::string_view kName = "ScatterElements";
  static constexpr std::string_view kDoc =
      "X, with updates to the elements that GatherElements would take.";
  int64_t axis = 0;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct ScatterND : ReducingScatter {
  static constexpr std::string_view kName = "ScatterND";
  static constexpr std::string_view kDoc =
      "X, with updates to the slices that GatherND would take.";

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct Scatter : AddressedScatter {
  static constexpr std::string_view kName = "Scatter";
  static constexpr std::string_view kDoc = "ScatterElements with Caffe2's order of inputs.";
  int64_t axis = 1;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
};

struct ScatterAssign {
  static constexpr std::string_view kName = "ScatterAssign";
  static constexpr std::string_view kDoc =
      "X[indices] = rows. If an index repeats the last row wins, and if one is out of range "
      "nothing changes.";

  struct Params {
    Lookup lookup;
    TensorSpec x;
    size_t bytes;
  };

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
  static double Bytes(const Params& params) { return static_cast<double>(params.bytes); }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
};

struct TensorScatter : AddressedScatter {
  static constexpr std::string_view kName = "TensorScatter";
  static constexpr std::string_view kDoc =
      "Writes new positions into each sample of a cache, such as that of keys or values.";
  int64_t axis = -2;
  bool circular = false;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

}  // namespace doppio::ops
