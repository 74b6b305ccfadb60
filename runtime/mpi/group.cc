#include "doppio/runtime/mpi/group.h"

#include "doppio/base/plugin.h"

namespace doppio::internal {
namespace {

class GroupOfOne final : public Group {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void Start(std::shared_ptr<Collective> collective) override {
    collective->agreed = collective->finished = Collective::Clock::now();
    collective->done = true;
  }
  bool Await(const Collective&) override { return true; }
};

bool WasLaunched() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMIX_RANK") != nullptr ||
         std::getenv("PMI_RANK") != nullptr;
}

}  // namespace

Group& TheGroup() {
  static GroupOfOne alone;
  static Group& group =
      WasLaunched() ? *EnterPlugin<Group>(FindPlugin("libdoppio_mpi.so", "DOPPIO_MPI_PLUGIN"),
                                          "DoppioMpiGroup", "MPI plugin")
                    : alone;
  return group;
}

}  // namespace doppio::internal
