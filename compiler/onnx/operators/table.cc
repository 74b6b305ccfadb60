#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {

// Each is defined in the file of its name.
using Group = Translations();
Group ActivationTranslations;
Group AttentionTranslations;
Group ConstantTranslations;
Group ControlTranslations;
Group DoppioTranslations;
Group EinsumTranslations;
Group ElementwiseTranslations;
Group FillTranslations;
Group IndexTranslations;
Group LinearTranslations;
Group LossTranslations;
Group MicrosoftAttentionTranslations;
Group MicrosoftQuantizeTranslations;
Group MicrosoftTranslations;
Group MovementTranslations;
Group NormTranslations;
Group QuantizeTranslations;
Group RecurrentTranslations;
Group ReduceTranslations;
Group RowNormTranslations;
Group SamplingTranslations;
Group SignalTranslations;
Group SequenceTranslations;
Group WindowTranslations;

Translation FindTranslation(std::string_view name) {
  static const Translations& all = *[] {
    auto* joined = new Translations;  // It must outlive the threads that are still loading at exit.
    for (Group* group : {ActivationTranslations,
                         AttentionTranslations,
                         ConstantTranslations,
                         ControlTranslations,
                         DoppioTranslations,
                         EinsumTranslations,
                         ElementwiseTranslations,
                         FillTranslations,
                         IndexTranslations,
                         LinearTranslations,
                         LossTranslations,
                         MicrosoftAttentionTranslations,
                         MicrosoftQuantizeTranslations,
                         MicrosoftTranslations,
                         MovementTranslations,
                         NormTranslations,
                         QuantizeTranslations,
                         RecurrentTranslations,
                         ReduceTranslations,
                         RowNormTranslations,
                         SamplingTranslations,
                         SignalTranslations,
                         SequenceTranslations,
                         WindowTranslations})
      joined->merge(group());
    return joined;
  }();
  const auto found = all.find(name);
  return found != all.end() ? found->second : nullptr;
}

}  // namespace doppio::onnx
