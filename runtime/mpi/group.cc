#include "doppio/runtime/mpi/group.h"

#include "doppio/base/plugin.h"
#include "doppio/base/safepoint.h"

namespace doppio::internal {
namespace {

class GroupOfOne final : public Group {
 public:
  bool AwaitJoined() override { return true; }
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void Start(std::shared_ptr<Collective> collective) override {
    collective->agreed = collective->finished = Collective::Clock::now();
    collective->done = true;
  }
  bool Await(const Collective&) override { return true; }
};

const char* RankInEnvironment() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (const char* rank = std::getenv(name)) return rank;
  }
  return nullptr;
}

}  // namespace

Group& WorldGroup() {
  const LibraryCall call;
  static GroupOfOne alone;
  static Group& group =
      RankInEnvironment() != nullptr
          ? *EnterPlugin<Group>(FindPlugin("libdoppio_mpi.so", "DOPPIO_MPI_PLUGIN"),
                                "DoppioMpiGroup", "MPI plugin")
          : alone;
  while (!group.AwaitJoined()) Safepoint();
  return group;
}

int LaunchedRank() {
  const char* rank = RankInEnvironment();
  return rank != nullptr ? std::atoi(rank) : 0;
}

}  // namespace doppio::internal
