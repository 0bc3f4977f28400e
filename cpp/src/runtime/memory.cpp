#include <cstddef>
#include <iomanip>
#include <memory>
#include <sstream>

#include "anchorpca/detail/errors.hpp"
#include "anchorpca/detail/types.hpp"
#include "runtime/memory.hpp"
#include "runtime/resources.hpp"

#ifndef _WIN32
#include <sys/mman.h>
#endif

namespace anchorpca {
namespace {

// Smaller requests skip the check, which reads several files.
constexpr double kMemoryCheckThresholdBytes = 256e6;
constexpr std::size_t kCacheLineBytes = 64;
constexpr std::size_t kHugePageBytes = std::size_t{1} << 21;

// Requests huge pages: small-page faults cost as much as several passes over a new matrix.
std::shared_ptr<double> allocate_aligned(std::size_t bytes) {
  const std::size_t alignment = bytes >= kHugePageBytes ? kHugePageBytes : kCacheLineBytes;
  std::size_t space = bytes + alignment;
  const std::shared_ptr<std::byte[]> owner(new std::byte[space]);
  void* start = owner.get();
  std::align(alignment, bytes, start, space);
#ifdef MADV_HUGEPAGE
  if (alignment == kHugePageBytes) madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return {owner, static_cast<double*>(start)};
}

}  // namespace

bool fits_in_memory(double double_count) {
  const double bytes = double_count * sizeof(double);
  return bytes < kMemoryCheckThresholdBytes || bytes <= get_available_bytes();
}

void require_memory(double double_count, const char* purpose) {
  if (fits_in_memory(double_count)) return;
  const double bytes = double_count * sizeof(double);
  const double available_bytes = get_available_bytes();
  std::ostringstream message;
  message << std::fixed << std::setprecision(1) << "This job needs " << bytes / 1e9 << " GB for "
          << purpose << ", but only " << available_bytes / 1e9 << " GB of memory is available.";
  throw OutOfMemory(message.str());
}

SharedMatrix::SharedMatrix(Index rows, Index cols) : rows_(rows), cols_(cols), stride_(rows) {
  require_memory(multiply_as_double(rows, cols), "a working matrix");
  data_ = allocate_aligned(rows * cols * sizeof(double));
}

SharedMatrix::SharedMatrix(Matrix matrix)
    : rows_(matrix.rows()), cols_(matrix.cols()), stride_(matrix.rows()) {
  const auto owner = std::make_shared<Matrix>(std::move(matrix));
  data_ = {owner, owner->data()};
}

SharedMatrix SharedMatrix::borrow(const double* data, Index rows, Index cols, Index stride) {
  SharedMatrix result;
  result.data_ = {std::shared_ptr<double>(), const_cast<double*>(data)};
  result.rows_ = rows;
  result.cols_ = cols;
  result.stride_ = stride;
  return result;
}

SharedMatrix SharedMatrix::block(Index row, Index col, Index rows, Index cols) const {
  SharedMatrix result = borrow(nullptr, rows, cols, stride_);
  result.data_ = {data_, data_.get() + row + (col * stride_)};
  return result;
}

}  // namespace anchorpca
