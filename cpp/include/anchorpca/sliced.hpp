#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "anchorpca/detail/errors.hpp"
#include "anchorpca/detail/groups.hpp"
#include "anchorpca/detail/precision_error.hpp"
#include "anchorpca/moments.hpp"

namespace anchorpca {

struct Slices {
  Codes codes;  // The slice index of each row, in ascending order of the response.
  Index count;
};

// Partitions finite responses into about n_slices slices of equal size. Ties are never split.
Slices slice_responses(ConstVectorRef responses, Index n_slices);

enum class SlicedMethod : std::uint8_t { kSir, kSave, kDirectionalRegression };

struct SlicedOptions {
  SlicedMethod method = SlicedMethod::kSir;
  Index n_components = 2;
  std::optional<double> ridge{};  // By default, from the shrinkage of the correlation matrix.
  Precision precision = Precision::kAuto;
};

struct SlicedFit {
  // Unit columns in the original coordinates. Their count is at most the rank of X, and for SIR
  // less than the slice count.
  Matrix components;
  Vector mean;
  // One per dimension in which X varies. A value that is zero within rounding is exactly 0.
  Vector eigenvalues;
  std::vector<Index> slice_counts;
  double ridge = 0;
  // SIR's chi-squared tests of dimension 0, 1, ...; empty unless n_samples > 2 * n_features.
  Vector test_statistics;
  std::vector<Index> test_degrees;
  Precision precision = Precision::kDouble;  // The one that was used.
};

// SIR (Li 1991), SAVE (Cook and Weisberg 1991) or directional regression (Li and Wang 2007).
SlicedFit fit_sliced(const GroupedRows& slices, const SlicedOptions& options);

// The same from the moments of each slice, in ascending order of the response, and of all rows. SIR
// needs no scatter in `slice_moments`. `column_epsilons` is Table::get_column_epsilons() of X.
SlicedFit fit_sliced(std::span<const Moments> slice_moments, const Moments& total_moments,
                     const Vector& column_epsilons, const SlicedOptions& options);

}  // namespace anchorpca
