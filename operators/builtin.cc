#include "doppio/operators/builtin.h"
#include "doppio/operators/catalogue.h"
#include "doppio/operators/families.h"

namespace doppio::ops {
namespace {

template <class... Op>
struct Table {
  static constexpr Family kEntries = kFamily<Op...>;
};

}  // namespace

std::vector<internal::OpEntry> BuiltinOperators() {
  std::vector<internal::OpEntry> entries;
  for (const Family family : {Catalogue<Table>::kEntries,
                              Activations(),
                              BatchNormalizations(),
                              Casts(),
                              Classification(),
                              Combinations(),
                              Comparisons(),
                              DenseOptimizers(),
                              EndReductions(),
                              Functions(),
                              Lookups(),
                              NormReductions(),
                              PairLosses(),
                              Rearrangements(),
                              Resamplings(),
                              SampleNormalizations(),
                              Schedules(),
                              SegmentReductions(),
                              Selections(),
                              Shapes(),
                              SparseOptimizers(),
                              TransposedConvolutions(),
                              VectorNormalizations()}) {
    entries.insert(entries.end(), family.begin(), family.end());
  }
  return entries;
}

}  // namespace doppio::ops
