#pragma once

#include <algorithm>
#include <vector>

#include "anchorpca/moments.hpp"
#include "linalg/eigenpairs.hpp"

namespace anchorpca {

// In wide data, the noise of many columns adds up in the few directions that the rows span.
inline double compute_noise_amplification(Index n_samples, Index n_features) {
  return std::max(1.0, to_double(n_features) / to_double(n_samples));
}

// Returns the sum of squares that rounding the input can add to each column. `centered_squares` are
// the sums of squares about `means` of the rows of `moments`, and `epsilons` the relative rounding
// errors.
inline Vector compute_input_noise_floors(ConstVectorRef centered_squares, ConstVectorRef means,
                                         const Moments& moments, ConstVectorRef epsilons) {
  const Vector squares = centered_squares + (moments.get_weight() * means.cwiseAbs2());
  // A constant column has no noise, however large its value.
  return compute_noise_amplification(moments.count, means.size()) *
         epsilons.cwiseAbs2().cwiseProduct(squares).cwiseMin(4 * centered_squares);
}

// Returns the indices of the eigenvalues that exceed the noise of the columns in their eigenvector.
inline std::vector<Index> select_above_noise_floor(const Eigenpairs& pairs,
                                                   const Vector& noise_floors) {
  std::vector<Index> indices;
  for (Index j = 0; j < pairs.size(); ++j) {
    if (pairs.values[j] > noise_floors.dot(pairs.vectors.col(j).cwiseAbs2())) indices.push_back(j);
  }
  return indices;
}

}  // namespace anchorpca
