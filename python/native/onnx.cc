#include "doppio/python/native/onnx.h"

#include "doppio/python/native/arrays.h"

namespace doppio::python {
namespace {

// The fields of doppio.onnx.Model, with the net as bytes.
nb::tuple Translate(const nb::bytes& source, bool is_path) {
  OnnxModel model = OnnxFrom(source, is_path);
  nb::dict weights;
  for (auto& [name, weight] : model.weights) weights[StrOf(name)] = ToNumpy(std::move(weight));
  return nb::make_tuple(BytesOf(model.net.SerializeAsString()), weights, ToPython(model.inputs),
                        ToPython(model.optional_inputs), ToPython(model.outputs));
}

}  // namespace

OnnxModel OnnxFrom(const nb::bytes& source, bool is_path) {
  const std::string_view bytes(source.c_str(), source.size());
  const ReleasedGil released;
  return is_path ? ReadOnnx(std::string(bytes)) : ParseOnnx(bytes);
}

nb::list ToPython(const std::vector<ValueInfo>& infos) {
  const nb::object make = nb::module_::import_("doppio._value_info").attr("ValueInfo");
  nb::list list;
  for (const auto& [name, dtype, shape] : infos) {
    nb::list dims;
    for (const auto& [size, symbol] : shape.value_or(std::vector<ValueInfo::Dimension>()))
      dims.append(size ? nb::cast(*size) : symbol.empty() ? nb::none() : StrOf(symbol));
    list.append(
        make(StrOf(name),
             dtype == DType::kUndefined ? nb::none() : ToNumpy(Tensor(dtype, {0})).attr("dtype"),
             shape ? nb::object(nb::tuple(dims)) : nb::none()));
  }
  return list;
}

void BindOnnx(nb::module_& module) { module.def("translate_onnx", Translate); }

}  // namespace doppio::python
