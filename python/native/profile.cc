#include "doppio/python/native/bindings.h"
#include "doppio/python/native/gil.h"
#include "doppio/workspace/roofline.h"

namespace doppio::python {

// Reports cross as bytes, since a name need not be UTF-8.
void BindProfile(nb::module_& module) {
  nb::class_<Profile>(module, "Profile")
      .def_static("from_json", [](const nb::bytes& json) { return ProfileFromJson(TextOf(json)); })
      .def("text", [](const Profile& self) { return BytesOf(ToText(self)); })
      .def("json", [](const Profile& self) { return BytesOf(ToJson(self)); })
      .def("csv", [](const Profile& self) { return BytesOf(ToCsv(self)); })
      .def("trace", [](const Profile& self) { return BytesOf(ToTrace(self)); })
      .def("html", [](const Profile& self) { return BytesOf(ToHtml(self)); })
      .def("is_slower",
           [](const Profile& self, double margin) -> std::optional<bool> {
             Require(self.comparison.has_value(),
                     "this profile has not been compared with another");
             Require(margin >= 0, "the margin is {}, but must be at least 0", margin);
             if (self.comparison->latency.IsSlowerBy(margin)) return true;
             return self.comparison->IsWithin(margin) ? std::optional(false) : std::nullopt;
           })
      .def("compared_with", [](Profile self, const Profile& baseline, bool force) {
        self.comparison = Compare(self, baseline, force);
        return self;
      });
  nb::class_<SharedSampler>(module, "Sampler")
      .def("__init__",
           [](SharedSampler* self, int64_t every) {
             new (self) SharedSampler{std::make_shared<Sampler>(every)};
           })
      .def("profile", [](const SharedSampler& self, bool roofline) {
        const ReleasedGil released;
        Profile profile = self.sampler->profile();
        if (roofline) AddRoofline(profile);
        return profile;
      });
}

}  // namespace doppio::python
