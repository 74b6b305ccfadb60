// Puts the family's CPU kernels together from row passes and small loops over the labels.
#include "doppio/kernels/entmax/row_pass.h"
#include "doppio/kernels/map/binary.h"
#include "doppio/operators/entmax/entmax.h"
#include "doppio/operators/entmax/loss.h"

namespace doppio::ops {
namespace {

Kernel PrepareFloat64Conversion(const TensorSpec& from, const TensorSpec& to) {
  const auto run = [count = from.shape.elements(), dtype = to.dtype](const Buffers& io) {
    if (dtype == DType::kFloat64) {
      std::copy_n(io.in<float>(0), count, io.out<double>(0));
    } else {
      std::copy_n(io.in<double>(0), count, io.out<float>(0));
    }
  };
  return InFloat32({"convert", run}, {from}, {to});
}

// (budgets) -> ()
Kernel PrepareBudgetCheck(DType dtype, int64_t count) {
  return {"check", [=](const Buffers& io) {
            kFloats.Visit(dtype, [&]<class T>(T) {
              for (const T budget : std::span(io.in<T>(0), count)) RequireBudget(budget);
            });
          }};
}

// Builds a kernel from the params. Its links compute in float32 or float64, whatever is stored.
class MappingChain : public Chain {
 public:
  MappingChain(const MappingParams& params, const CpuDevice& cpu) : params_(params), cpu_(cpu) {
    if (!params.parameter_input) return;
    const Slot given = parameters_ = In(*params.parameter_input);
    const Shape& shape = params.inputs[*params.parameter_input].shape;
    if (params.mapping == Mapping::kBudget) {
      Add(PrepareBudgetCheck(params.compute_type(), shape.elements()), {given}, {});
    }
    if (shape.elements() == params.layout.rows() || params.layout.rows() == 0) return;
    parameters_ = Temporary(params.row_bytes());
    Add(PrepareRepeat(params.compute_type(), shape, params.row_shape, cpu), {given}, {parameters_});
  }

  // Adds a row pass, and gives it the parameter.
  void AddPass(RowFunction function, Slot values, Slot other, Slot extras, Slot results,
               Slot row_results) {
    Kernel pass = PrepareRowPass(
        {function, params_.compute_type(), params_.layout, params_.parameter, params_.max_steps},
        cpu_);
    if (name_.empty()) name_ = pass.name;
    Add(std::move(pass), {values, other, parameters_, extras}, {results, row_results});
  }

  // Adds the pass from the logits, which are the first input, to probabilities.
  void AddForward(Slot y) {
    AddPass(TraitsOf(params_.mapping).forward, In(0), None(), None(), y, None());
  }

  // Sums dAlpha over the rows that share a value, into the second output.
  void AddAlphaSum(Slot per_row) {
    Add(PrepareReduction(params_.AlphaSum(), cpu_), {per_row}, {Out(1)});
  }

  Kernel Finish() const {
    return InFloat32(Chain::Finish(name_.empty() ? "rows" : name_), params_.inputs,
                     params_.outputs);
  }

 private:
  const MappingParams& params_;
  CpuDevice cpu_;
  Slot parameters_ = None();
  std::string name_;
};

// A kernel that calls `visit(io, T{}, row, label)` for each row, with no label for an ignored one.
// The labels are its first input, and are checked.
template <class Visit>
Kernel ForEachLabel(const MappingParams& params, const Visit& visit) {
  const auto run = [=](const Buffers& io) {
    kFloats.Visit(params.compute_type(), [&](auto zero) {
      kIndices.Visit(params.inputs[1].dtype, [&]<class Label>(Label) {
        for (int64_t row = 0; row < params.layout.outer; ++row) {
          const int64_t label = io.in<Label>(0)[row];
          params.RequireLabel(row, label);
          visit(io, zero, row, label == params.ignore_index ? std::nullopt : std::optional(label));
        }
      });
    });
  };
  return {"labels", run};
}

using Label = std::optional<int64_t>;

// (labels, X) -> (each label's logit)
Kernel PrepareLabelLogits(const MappingParams& params) {
  return ForEachLabel(params, [classes = params.layout.length]<class T>(const Buffers& io, T,
                                                                        int64_t row, Label label) {
    io.out<T>(0)[row] = label ? io.in<T>(1)[row * classes + *label] : 0;
  });
}

// (labels) -> (a value for each row, which is kept unless the row is ignored)
Kernel PrepareIgnoring(const MappingParams& params) {
  return ForEachLabel(params, []<class T>(const Buffers& io, T, int64_t row, Label label) {
    if (!label) io.out<T>(0)[row] = 0;
  });
}

// (labels, dLoss) -> (dX, which holds dLoss * P so far)
Kernel PrepareLabelGradient(const MappingParams& params) {
  return ForEachLabel(params, [classes = params.layout.length]<class T>(const Buffers& io, T,
                                                                        int64_t row, Label label) {
    T* dx = io.out<T>(0) + row * classes;
    if (label) {
      dx[*label] -= io.in<T>(1)[row];
    } else {
      std::fill_n(dx, classes, 0);
    }
  });
}

}  // namespace

Kernel MappingForward::Cpu(const MappingParams& params, const CpuDevice& cpu) {
  if (NeedsFloat64(params)) return InFloat64(params, cpu, Cpu, PrepareFloat64Conversion);
  MappingChain chain(params, cpu);
  chain.AddForward(Out(0));
  return chain.Finish();
}

Kernel MappingBackward::Cpu(const MappingParams& params, const CpuDevice& cpu) {
  MappingChain chain(params, cpu);
  const bool with_alpha = params.outputs.size() > 1;
  const Slot per_row = with_alpha ? chain.Temporary(params.row_bytes()) : Chain::None();
  chain.AddPass(params.BackwardFunction(), In(0), In(1), Chain::None(), Out(0), per_row);
  if (with_alpha) chain.AddAlphaSum(per_row);
  return chain.Finish();
}

Kernel LossForward::Cpu(const MappingParams& params, const CpuDevice& cpu) {
  const Slot x = In(0);
  const Slot labels = In(1);
  const Slot loss = Out(0);
  const Slot p = Out(1);
  MappingChain chain(params, cpu);
  const Slot label_logits = chain.Temporary(params.row_bytes());
  chain.Add(PrepareLabelLogits(params), {labels, x}, {label_logits});
  chain.AddForward(p);
  chain.AddPass(RowFunction::kLoss, p, x, label_logits, Chain::None(), loss);
  chain.Add(PrepareIgnoring(params), {labels}, {loss});
  return chain.Finish();
}

Kernel LossBackward::Cpu(const MappingParams& params, const CpuDevice& cpu) {
  const Slot p = In(0);
  const Slot labels = In(1);
  const Slot dloss = In(2);
  const Slot dx = Out(0);
  MappingChain chain(params, cpu);
  if (params.outputs.size() > 1) {
    const Slot per_row = chain.Temporary(params.row_bytes());
    chain.AddPass(RowFunction::kLossAlphaGradient, p, Chain::None(), dloss, Chain::None(), per_row);
    chain.Add(PrepareIgnoring(params), {labels}, {per_row});
    chain.AddAlphaSum(per_row);
  }
  const Shape& shape = params.inputs[0].shape;
  chain.Add(
      PrepareBinary(Arithmetic::kMul, {params.compute_type(), shape, params.row_shape, shape}, cpu),
      {p, dloss}, {dx});
  chain.Add(PrepareLabelGradient(params), {labels, dloss}, {dx});
  return chain.Finish();
}

}  // namespace doppio::ops
