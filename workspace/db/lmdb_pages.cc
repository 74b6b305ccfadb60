#include "doppio/workspace/db/lmdb_pages.h"

#include <array>
#include <bit>
#include <cstring>
#include <fstream>

#include "doppio/base/error.h"
#include "doppio/base/safepoint.h"
#include "doppio/base/text.h"

namespace doppio::internal {
namespace lmdb_format {
namespace {

// Version 1 of the format, on a 64-bit machine. Pages 0 and 1 each have a Meta, and the newer one
// counts. A branch or a leaf has the offsets of its nodes after its header.
struct PageHeader {
  uint64_t number;
  uint16_t unused;
  uint16_t flags;
  uint16_t offsets_end;
  uint16_t nodes_begin;
};

struct Tree {
  uint32_t page_size;  // Only in the tree of free pages.
  uint16_t flags;
  uint16_t depth;
  std::array<uint64_t, 3> page_counts;
  uint64_t records;
  uint64_t root;
};

struct Meta {
  PageHeader header;
  uint32_t magic;
  uint32_t version;
  uint64_t address;
  uint64_t map_size;
  Tree free_pages;
  Tree main;
  uint64_t last_page;
  uint64_t transaction;

  bool known() const { return magic == 0xBEEFC0DE && version == 1; }
};

// The key follows. In a leaf the value follows that, or else the number of its first page.
struct Node {
  uint32_t size;   // Of the value. In a branch, the low bits of the child's number.
  uint16_t flags;  // In a branch, the high bits.
  uint16_t key_size;
};

constexpr uint16_t kBranchPage = 1;
constexpr uint16_t kLeafPage = 2;
constexpr uint16_t kPageKinds = 0x6f;
constexpr uint16_t kValueElsewhere = 1;
constexpr uint16_t kNamedTree = 2;
constexpr uint64_t kNoPage = ~uint64_t{0};
constexpr int kMaxDepth = 32;

template <class T>
T At(std::string_view bytes, size_t offset) {
  Require(offset <= bytes.size() && sizeof(T) <= bytes.size() - offset,
          "it is cut short or damaged");
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

// Keys must ascend, which also ends the walk of a tree that has a page twice.
class TreeCheck {
 public:
  TreeCheck(std::string_view file, const Meta& meta)
      : file_(file),
        page_size_(meta.free_pages.page_size),
        pages_(std::min(meta.last_page + 1, file.size() / page_size_)) {
    const Tree& tree = meta.main;
    Require(tree.flags == 0, "it has duplicate keys or an order of its own, or is damaged");
    Expect(tree.depth <= kMaxDepth);
    if (tree.root != kNoPage) Visit(tree.root, tree.depth);
    Expect(records_ == tree.records);
  }

 private:
  void Expect(bool sound) const {
    if (sound) return;
    if (records_ == 0) Fail("it is cut short or damaged, before its first record");
    Fail("it is cut short or damaged, at or after the record '{}'", Printable(last_key_));
  }

  void Visit(uint64_t number, int depth) {
    Safepoint();
    Expect(depth > 0 && number >= 2 && number < pages_);
    const std::string_view page = file_.substr(number * page_size_, page_size_);
    const auto header = At<PageHeader>(page, 0);
    const bool leaf = depth == 1;
    Expect(header.number == number &&
           (header.flags & kPageKinds) == (leaf ? kLeafPage : kBranchPage));
    const size_t least_end = sizeof(header) + (leaf ? 1 : 2) * sizeof(uint16_t);
    Expect(header.offsets_end >= least_end && header.offsets_end % 2 == 0 &&
           header.offsets_end <= page.size());

    for (size_t at = sizeof(header); at < header.offsets_end; at += sizeof(uint16_t)) {
      const size_t offset = At<uint16_t>(page, at);
      Expect(offset % 2 == 0 && offset + sizeof(Node) <= page.size());
      const auto node = At<Node>(page, offset);
      const std::string_view rest = page.substr(offset + sizeof(Node));
      Expect(node.key_size <= rest.size());
      const std::string_view key = rest.substr(0, node.key_size);
      if (leaf) {
        VisitRecord(node, key, rest.substr(node.key_size));
        continue;
      }
      if (at > sizeof(header)) {  // The first key of a branch means nothing.
        Expect(key > last_key_);
        least_key_ = key;
      }
      Visit(node.size | uint64_t{node.flags} << 32, depth - 1);
    }
  }

  void VisitRecord(const Node& node, std::string_view key, std::string_view rest) {
    Expect(key > last_key_ && key >= least_key_);
    last_key_ = key;
    ++records_;
    if (node.flags != kValueElsewhere)
      return Expect((node.flags == 0 || node.flags == kNamedTree) && node.size <= rest.size());
    Expect(rest.size() >= sizeof(uint64_t));
    const auto first = At<uint64_t>(rest, 0);
    Expect(first >= 2 && first < pages_ &&
           sizeof(PageHeader) + node.size <= (pages_ - first) * page_size_);
  }

  std::string_view file_;
  size_t page_size_;
  uint64_t pages_;
  uint64_t records_ = 0;
  std::string_view last_key_;
  std::string_view least_key_;  // That the branches allow for the next record.
};

}  // namespace
}  // namespace lmdb_format

bool LooksLikeLmdb(const std::string& path) {
  lmdb_format::Meta meta = {};
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(&meta), sizeof(meta));
  return meta.header.number == 0 && meta.known();
}

void CheckLmdbPages(std::string_view file) {
  using lmdb_format::At;
  using lmdb_format::Meta;
  const auto first = At<Meta>(file, 0);
  if (!first.known()) return;
  const uint32_t page_size = first.free_pages.page_size;
  Require(std::has_single_bit(page_size) && page_size >= 256 && page_size <= 1 << 16,
          "its header is damaged");
  const auto second = At<Meta>(file, page_size);
  const Meta& newer = second.transaction > first.transaction ? second : first;
  constexpr uint64_t kMaxFileSize = uint64_t{1} << 47;
  Require(second.known() && second.free_pages.page_size == page_size && newer.last_page >= 1 &&
              newer.last_page < kMaxFileSize / page_size &&
              (newer.transaction % 2 == 1) == (&newer == &second),
          "its header is damaged");
  lmdb_format::TreeCheck(file, newer);
}

}  // namespace doppio::internal
