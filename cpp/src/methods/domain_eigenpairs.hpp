#pragma once

#include <span>
#include <vector>

#include "linalg/eigenpairs.hpp"
#include "linalg/symmetric_operator.hpp"

namespace anchorpca {

// A cache of each domain's top eigenpairs, for fits with several numbers of components.
class DomainEigenpairs {
 public:
  // `covariances` must outlive this object.
  explicit DomainEigenpairs(std::span<const SymmetricOperator> covariances)
      : covariances_(covariances) {}

  // Returns at least the top `count` eigenpairs of each domain, or all its nonzero ones. The result
  // is valid until the next call with a larger `count`.
  std::span<const Eigenpairs> compute_top(Index count);
  // Returns all nonzero eigenpairs. The covariances must not be implicit.
  std::span<const Eigenpairs> compute_all();
  void clear();

 private:
  // Clears the cache, and checks that `count` eigenpairs per domain fit in memory.
  void prepare_storage(Index count);

  std::span<const SymmetricOperator> covariances_;
  std::vector<Eigenpairs> pairs_;
  Index cached_count_ = 0;
};

}  // namespace anchorpca
