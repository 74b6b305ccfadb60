#include "doppio/kernels/lookup/rows.h"
#include "doppio/operators/optimizer/row_rules.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/optimizer/row_rules_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/optimizer/row_rules-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

namespace {

template <class Rule>
HWY_FLATTEN void ApplyErased(const RowRule& rule, const Arrays& io, int64_t width, int64_t position,
                             int64_t row) {
  Apply(*std::get_if<Rule>(&rule), RuleRow{io, width, position, row});
}

}  // namespace

Kernel::Function RowRuleFunction(const RuleRows& rows) {
  const auto apply =
      std::visit([]<class Rule>(const Rule&) { return &ApplyErased<Rule>; }, rows.rule);
  return [=](const Buffers& buffers) {
    const Arrays io = Arrays::Of(buffers);
    const Lookup& lookup = rows.lookup;
    RowRule chosen = rows.rule;
    if (auto* adam = std::get_if<rule::RowWiseAdam>(&chosen)) *adam = ForThisRun(*adam, io);
    if (lookup.inner == 0) return;
    if (!rows.indices) {  // Such rules treat all elements alike, so a share is one long row.
      const std::vector<size_t>& bytes = rows.state_row_bytes;
      return ParallelForDynamic(lookup.length, lookup.inner, [&](Share share) {
        Arrays part = io;
        for (size_t i = 0; i < bytes.size(); ++i)
          part.outputs[i] = io.out<std::byte>(i) + share.begin * bytes[i];
        if (const auto* ftrl = std::get_if<rule::Ftrl>(&chosen))
          part.inputs[ftrl->gradient] = io.in(ftrl->gradient) + share.begin * lookup.inner;
        apply(chosen, part, (share.end - share.begin) * lookup.inner, 0, 0);
      });
    }
    const auto prefetch = [&](int64_t row) {
      for (size_t i = 0; const size_t bytes : rows.state_row_bytes)
        Prefetch(io.out<std::byte>(i++) + row * bytes, bytes);
    };
    UpdateRows(lookup, io.inputs[*rows.indices], prefetch, [&](int64_t position, int64_t row) {
      apply(chosen, io, lookup.inner, position, row);
    });
  };
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(RowRuleFunction);

Kernel PrepareRowRule(const RuleRows& rows) {
  return {"rows", HWY_DYNAMIC_DISPATCH(RowRuleFunction)(rows)};
}

}  // namespace doppio::ops
#endif
