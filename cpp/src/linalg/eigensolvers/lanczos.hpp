#pragma once

#include <optional>

#include "anchorpca/parallel.hpp"
#include "linalg/eigenpairs.hpp"

namespace anchorpca {

struct LanczosOptions {
  Index block_size;
  Index max_basis_size;     // A full basis is restarted from its leading Ritz vectors.
  Index max_product_count;  // In vectors. If it does not exceed max_basis_size, nothing restarts.
};

struct LanczosResult {
  Eigenpairs pairs;  // At most options.count.
  // The next eigenvalue is tied with the last of `pairs`.
  bool is_tied_at_end;
  // An eigenvalue has block_size copies, which is the most that one block can find.
  bool may_underestimate_multiplicity;
};

// Thick-restart block Lanczos with full reorthogonalisation, for a positive semidefinite matrix.
// Returns nothing unless every residual is small relative to its eigenvalue's gap.
std::optional<LanczosResult> solve_by_lanczos(Index dim,
                                              FunctionRef<Matrix(ConstMatrixRef)> multiply_vectors,
                                              const EigenOptions& options,
                                              const LanczosOptions& limits);

}  // namespace anchorpca
