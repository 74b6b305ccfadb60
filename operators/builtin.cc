#include "doppio/operators/family.h"

namespace doppio::ops {

// Each is defined in the table.cc of its folder.
using Family = void(Table&);
Family AttentionFamily, BitmaskFamily, ConvFamily, ElementwiseFamily, EntmaxFamily, FeatureFamily,
    FillFamily, IndexFamily, Int8Family, LanguageFamily, LinearFamily, LossFamily, MovementFamily,
    NormFamily, OptimizerFamily, PaddingFamily, PoolFamily, QuantizeFamily, RecurrentFamily,
    ReduceFamily, SamplingFamily, SegmentFamily, SequenceFamily, SignalFamily;

void AddBuiltinOperators(Table& table) {
  for (Family* family :
       {AttentionFamily, BitmaskFamily, ConvFamily,     ElementwiseFamily, EntmaxFamily,
        FeatureFamily,   FillFamily,    IndexFamily,    Int8Family,        LanguageFamily,
        LinearFamily,    LossFamily,    MovementFamily, NormFamily,        OptimizerFamily,
        PaddingFamily,   PoolFamily,    QuantizeFamily, RecurrentFamily,   ReduceFamily,
        SamplingFamily,  SegmentFamily, SequenceFamily, SignalFamily})
    family(table);
}

}  // namespace doppio::ops
