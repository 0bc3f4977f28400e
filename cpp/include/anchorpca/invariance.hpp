#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "anchorpca/detail/groups.hpp"
#include "anchorpca/moments.hpp"
#include "anchorpca/parallel.hpp"

namespace anchorpca {

struct InvarianceOptions {
  Index n_components = 2;
  double alpha = 0.05;
  bool scale = false;
  Index draws = 19;  // Bootstrap draws per test; 0 selects the chi-squared distribution.
  std::uint64_t seed = 0;
};

// A Wald test of the hypothesis that the domains' top subspaces share `dim` dimensions.
struct DimensionTest {
  Index dim;
  double statistic;
  Index degrees;
  // If set, the bootstrap's Student score with draws - 1 degrees of freedom. Otherwise the
  // statistic is chi-squared with `degrees`.
  std::optional<double> score{};
  double p_value = 0;
};

struct InvariantSubspace {
  Matrix components;
  std::vector<DimensionTest> tests;
  Vector kurtosis;  // One heavy-tail factor per domain; empty if `rows` is null.
  bool has_converged = true;
};

// FindS*: tests dimensions from n_components downward until one is not rejected. `rows` are the
// rows from which `moments` were computed, and give the heavy-tail correction; null assumes
// Gaussian rows. `upper_tail` returns a test's p-value from its score, if set, or else from its
// statistic.
InvariantSubspace find_invariant_subspace(std::span<const Moments> moments, const GroupedRows* rows,
                                          const InvarianceOptions& options,
                                          FunctionRef<double(const DimensionTest&)> upper_tail);

// Returns, for each group g, the sum over its rows x of |z.head(n_components)|^2 * |rest of z|^2,
// where z = whitening_matrices[g] * (x - means.col(g)). A group without rows has sum 0, and the
// sums of disjoint sets of rows can be added.
Vector sum_score_products(const GroupedRows& rows, ConstMatrixRef means,
                          std::span<const Matrix> whitening_matrices, Index n_components);

// Returns sum_score_products over all rows of every domain, with the means of the moments.
using ScoreProductCallback = FunctionRef<Vector(std::span<const Matrix> whitening_matrices)>;

// The overload for rows that are not in memory. `compute_sums` is called at most once, on the
// calling thread, with one n_features x n_features matrix per domain, which includes any scaling.
InvariantSubspace find_invariant_subspace(std::span<const Moments> moments,
                                          ScoreProductCallback compute_sums,
                                          const InvarianceOptions& options,
                                          FunctionRef<double(const DimensionTest&)> upper_tail);

}  // namespace anchorpca
