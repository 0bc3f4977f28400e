#include "methods/domain_eigenpairs.hpp"

#include <algorithm>

#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/eigensolvers/full_spectrum.hpp"
#include "runtime/memory.hpp"

namespace anchorpca {

std::span<const Eigenpairs> DomainEigenpairs::compute_top(Index count) {
  const Index dim = covariances_.front().dim();
  if (std::min(count, dim) <= cached_count_) return pairs_;
  // Geometric growth bounds the number of solves in a search over consecutive counts.
  const Index new_count = std::min(dim, std::max(count, 2 * cached_count_));
  prepare_storage(new_count);
  pairs_ = compute_top_eigenpairs_of_each(covariances_, new_count);
  cached_count_ = new_count;
  return pairs_;
}

std::span<const Eigenpairs> DomainEigenpairs::compute_all() {
  const Index dim = covariances_.front().dim();
  if (cached_count_ == dim) return pairs_;
  prepare_storage(dim);
  pairs_ = compute_all_eigenpairs_of_each(covariances_);
  cached_count_ = dim;
  return pairs_;
}

void DomainEigenpairs::prepare_storage(Index count) {
  clear();
  double value_count = 0;
  for (const SymmetricOperator& covariance : covariances_)
    value_count += multiply_as_double(covariance.dim(), std::min(count, covariance.rank_bound()));
  // The projector factors and their concatenation each have the size of the eigenvectors.
  require_memory(3 * value_count, "the eigenvectors of the domains");
}

void DomainEigenpairs::clear() {
  pairs_.clear();
  cached_count_ = 0;
}

}  // namespace anchorpca
