#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "anchorpca/parallel.hpp"
#include "data/factorize.hpp"
#include "kernels/simd.hpp"

namespace anchorpca {
namespace {

// Keys of `Size` bytes, or of a run-time size if that is 0.
template <Index Size>
struct Keys {
  const std::byte* data;
  Index size;
  Index stride;

  const std::byte* get_address(Index row) const { return data + (row * stride); }
  // For a fixed Size, the hash is the key itself.
  std::uint64_t hash_key(Index row) const {
    std::uint64_t word = 0;
    if constexpr (Size > 0) {
      std::memcpy(&word, get_address(row), Size);
      return word;
    }
    std::uint64_t hash = 0;
    Index i = 0;
    for (; i + 8 <= size; i += 8) {
      std::memcpy(&word, get_address(row) + i, 8);
      hash = std::rotl(hash * 0x9e3779b97f4a7c15U, 29) + word;
    }
    for (; i < size; ++i) hash = (hash * 257) + static_cast<std::uint64_t>(get_address(row)[i]);
    return hash;
  }
  // Always false if the keys are not contiguous.
  bool are_all_equal(Index row, Index count) const {
    return stride == size &&
           std::memcmp(get_address(row), get_address(row + 1), (count - 1) * size) == 0;
  }
  bool are_equal_given_equal_hashes(Index row, Index other) const {
    return Size > 0 || std::memcmp(get_address(row), get_address(other), size) == 0;
  }
};

// An open-addressing hash table that assigns codes to keys in order of first appearance.
template <Index Size>
class KeyHashTable {
 public:
  explicit KeyHashTable(Keys<Size> keys) : keys_(keys) {}

  ANCHORPCA_INLINE Index find_or_insert(Index row) {
    const std::uint64_t hash = keys_.hash_key(row);
    for (std::size_t i = get_bucket_index(hash);; i = (i + 1) & (slots_.size() - 1)) {
      const Slot slot = slots_[i];
      if (slot.code < 0) return insert(i, hash, row);
      if (slot.hash == hash && keys_.are_equal_given_equal_hashes(row, first_rows[slot.code])) {
        return slot.code;
      }
    }
  }

  std::vector<Index> first_rows;

 private:
  struct Slot {
    std::uint64_t hash = 0;
    Index code = -1;
  };

  std::size_t get_bucket_index(std::uint64_t hash) const {
    return ((hash ^ (hash >> 32U)) * 0x9e3779b97f4a7c15U) >> shift_;
  }

  Index insert(std::size_t index, std::uint64_t hash, Index row) {
    const Index code = std::ssize(first_rows);
    slots_[index] = {hash, code};
    first_rows.push_back(row);
    if (4 * first_rows.size() > slots_.size()) grow();
    return code;
  }

  void grow() {
    const std::vector<Slot> old_slots = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
    --shift_;
    for (const Slot& slot : old_slots) {
      if (slot.code < 0) continue;
      std::size_t i = get_bucket_index(slot.hash);
      while (slots_[i].code >= 0) i = (i + 1) & (slots_.size() - 1);
      slots_[i] = slot;
    }
  }

  Keys<Size> keys_;
  std::vector<Slot> slots_ = std::vector<Slot>(128);
  unsigned shift_ = 64 - 7;
};

constexpr Index kRunLength = 128;      // This many consecutive equal keys take one lookup.
constexpr Index kChunkRows = 1 << 16;  // The local codes of a chunk fit in 16 bits.

// Factorizes each chunk in parallel, then maps the chunks' local codes to global codes.
template <Index Size>
Factorization factorize_keys(Keys<Size> keys, Index count) {
  const Index chunk_count = ceil_div(count, kChunkRows);
  const double flops = multiply_as_double(count, 30);
  const auto get_chunk_rows = [&](Index chunk) {
    return RowSet{0, count}.slice(chunk * kChunkRows, kChunkRows);
  };
  std::vector<std::vector<Index>> distinct(chunk_count);
  std::vector<Codes> local_codes(chunk_count);
  parallel_for(chunk_count, flops, [&](Index chunk) {
    const RowSet rows = get_chunk_rows(chunk);
    KeyHashTable<Size> hash_table(keys);
    std::vector<std::uint16_t> wide_codes(rows.count);
    for (Index first = 0; first < rows.count; first += kRunLength) {
      const Index end = std::min(rows.count, first + kRunLength);
      if (keys.are_all_equal(rows.start + first, end - first)) {
        std::fill_n(&wide_codes[first], end - first,
                    static_cast<std::uint16_t>(hash_table.find_or_insert(rows.start + first)));
        continue;
      }
      for (Index i = first; i < end; ++i)
        wide_codes[i] = static_cast<std::uint16_t>(hash_table.find_or_insert(rows.start + i));
    }
    distinct[chunk] = std::move(hash_table.first_rows);
    local_codes[chunk] = Codes::allocate(rows.count, std::ssize(distinct[chunk]));
    local_codes[chunk].visit([&]<class Code>(Code* destination) {
      std::ranges::transform(wide_codes, destination,
                             [](std::uint16_t code) { return static_cast<Code>(code); });
    });
  });
  if (chunk_count == 1) return {local_codes[0], std::move(distinct[0])};

  KeyHashTable<Size> hash_table(keys);
  for (std::vector<Index>& rows : distinct) {
    for (Index& row_then_code : rows) row_then_code = hash_table.find_or_insert(row_then_code);
  }
  const Codes codes = Codes::allocate(count, std::ssize(hash_table.first_rows));
  parallel_for(chunk_count, flops, [&](Index chunk) {
    const RowSet rows = get_chunk_rows(chunk);
    codes.visit([&]<class Code>(Code* destination) {
      std::exchange(local_codes[chunk], {}).visit([&](const auto* source) {
        std::transform(source, source + rows.count, destination + rows.start,
                       [global_codes = distinct[chunk].data()](Index code) {
                         return static_cast<Code>(global_codes[code]);
                       });
      });
    });
  });
  return {codes, std::move(hash_table.first_rows)};
}

}  // namespace

Codes Codes::allocate(Index rows, Index code_count) {
  int width = 4;
  if (code_count <= (1 << 16)) width = 2;
  if (code_count <= (1 << 8)) width = 1;
  return {std::shared_ptr<std::byte[]>(new std::byte[rows * width]), width};
}

Factorization factorize(const std::byte* keys, Index count, Index size, Index stride) {
  switch (size) {
    case 1:
      return factorize_keys<1>({keys, size, stride}, count);
    case 4:
      return factorize_keys<4>({keys, size, stride}, count);
    case 8:
      return factorize_keys<8>({keys, size, stride}, count);
    default:
      return factorize_keys<0>({keys, size, stride}, count);
  }
}

}  // namespace anchorpca
