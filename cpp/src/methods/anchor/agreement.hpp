#pragma once

#include <optional>
#include <span>
#include <vector>

#include "linalg/eigenpairs.hpp"
#include "linalg/symmetric_operator.hpp"

namespace anchorpca {

// Agreements closer than this are equal within rounding.
inline constexpr double kExactAgreement = 1e-8;

// The weighted mean of the domains' projectors, stored as their concatenated factors.
class MeanProjector {
 public:
  MeanProjector(std::span<const Matrix> projectors, ConstVectorRef weights);

  const SymmetricOperator& matrix() const { return matrix_; }

  // Returns the span without every direction that lies less than half inside some domain's top
  // subspace. The direction with the least overlap is removed first.
  Matrix filter_invariant_directions(Matrix span) const;

 private:
  SharedMatrix factor_;
  std::vector<Index> ends_;
  Vector weights_;
  SymmetricOperator matrix_;
};

// Eigenvalues of the mean projector that count as equal.
struct Block {
  Index start;
  Index size;
};

// Enough of the mean projector's spectrum to reach a number of directions, grouped into blocks.
struct AgreementBlocks {
  Eigenpairs pairs;
  std::vector<Block> blocks;

  // `n_features` determines the rounding error, even if `projector` has fewer coordinates.
  AgreementBlocks(const MeanProjector& projector, Index count, double tolerance, Index n_features);

  bool includes_null_space(const Block& block) const {
    return block.start + block.size > pairs.size();
  }
};

// Returns `count` orthonormal columns, ordered by agreement block and then by pooled variance.
Matrix compute_agreement_basis(const SymmetricOperator& pooled, const AgreementBlocks& agreement,
                               Index count);

// Returns an orthonormal basis of the span of those columns, or nothing if a tie in the pooled
// variance, or a lack of variance, leaves that span to the coordinate axes.
std::optional<Matrix> find_unique_agreement_subspace(const SymmetricOperator& pooled,
                                                     const AgreementBlocks& agreement, Index count,
                                                     Index n_features);

}  // namespace anchorpca
