#include "doppio/operators/entmax/mapping_chain.h"

#include "doppio/operators/common/in_float32.h"
#include "doppio/operators/entmax/row_pass.h"

namespace doppio::ops {
namespace {

// (budgets) -> ()
Kernel PrepareBudgetCheck(DType dtype, int64_t count) {
  return {"check", [=](const Buffers& io) {
            kFloats.Visit(dtype, [&]<class T>(T) {
              for (const T budget : std::span(io.in<T>(0), count)) RequireBudget(budget);
            });
          }};
}

}  // namespace

MappingChain::MappingChain(const MappingPlan& plan, const CpuDevice& cpu) : plan_(plan), cpu_(cpu) {
  if (!plan.parameter_input) return;
  const Slot given = parameters_ = In(*plan.parameter_input);
  const Shape& shape = plan.inputs[*plan.parameter_input].shape;
  if (plan.mapping == Mapping::kBudget) {
    Add(PrepareBudgetCheck(plan.compute_type(), shape.elements()), {given}, {});
  }
  if (shape.elements() == plan.layout.rows() || plan.layout.rows() == 0) return;
  parameters_ = Temporary(plan.row_bytes());
  Add(PrepareRepeat(plan.compute_type(), shape, plan.row_shape, cpu), {given}, {parameters_});
}

void MappingChain::AddPass(RowFunction function, Slot values, Slot other, Slot extras, Slot results,
                           Slot row_results) {
  Kernel pass = PrepareRowPass(
      {function, plan_.compute_type(), plan_.layout, plan_.parameter, plan_.max_steps}, cpu_);
  if (name_.empty()) name_ = pass.name;
  Add(std::move(pass), {values, other, parameters_, extras}, {results, row_results});
}

void MappingChain::AddForward(Slot x, Slot y) {
  AddPass(TraitsOf(plan_.mapping).forward, x, None(), None(), y, None());
}

void MappingChain::AddAlphaSum(Slot per_row) {
  Add(PrepareReduction(plan_.AlphaSum(), cpu_), {per_row}, {Out(1)});
}

Kernel MappingChain::Finish() const {
  return InFloat32(Chain::Finish(name_.empty() ? "rows" : name_), plan_.inputs, plan_.outputs);
}

}  // namespace doppio::ops
