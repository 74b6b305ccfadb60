#include "doppio/operators/family.h"
#include "doppio/operators/synonyms.h"

namespace doppio::ops {

// Each is defined in the table.cc of its folder.
using Family = void(Table&);
Family AttentionFamily, BitmaskFamily, ControlFamily, ConvFamily, DetectionFamily,
    ElementwiseFamily, EntmaxFamily, FeatureFamily, FillFamily, ImageFamily, IndexFamily,
    Int8Family, LanguageFamily, LinearFamily, LossFamily, MathFamily, MovementFamily, NormFamily,
    OptimizerFamily, PaddingFamily, PoolFamily, QuantizeFamily, RecurrentFamily, ReduceFamily,
    SamplingFamily, SegmentFamily, SequenceFamily, SignalFamily, UtilityFamily;

void AddBuiltinOperators(Table& table) {
  for (Family* family :
       {AttentionFamily,   BitmaskFamily,  ControlFamily,   ConvFamily,      DetectionFamily,
        ElementwiseFamily, EntmaxFamily,   FeatureFamily,   FillFamily,      ImageFamily,
        IndexFamily,       Int8Family,     LanguageFamily,  LinearFamily,    LossFamily,
        MathFamily,        MovementFamily, NormFamily,      OptimizerFamily, PaddingFamily,
        PoolFamily,        QuantizeFamily, RecurrentFamily, ReduceFamily,    SamplingFamily,
        SegmentFamily,     SequenceFamily, SignalFamily,    UtilityFamily})
    family(table);
  for (const Synonyms& synonyms : kSynonyms) {
    auto entry = *std::ranges::find(table, synonyms.type, &Table::value_type::name);
#ifndef DOPPIO_CUDA_PLUGIN
    entry.doc = synonyms.doc;
#endif
    for (const std::string_view name : synonyms.names) {
      entry.name = name;
      if (!name.empty()) table.push_back(entry);
    }
  }
}

}  // namespace doppio::ops
