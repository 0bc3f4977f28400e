#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "anchorpca/detail/errors.hpp"
#include "anchorpca/detail/groups.hpp"
#include "anchorpca/detail/precision.hpp"
#include "anchorpca/detail/types.hpp"

namespace anchorpca {

struct ImplicitMatrix;

enum class ScatterForm : std::uint8_t {
  kDense,     // The product [X, y]' * X of the centered rows.
  kFactor,    // F with [X, y]' * [X, y] = F * F', for groups with n_samples <= n_features.
  kImplicit,  // A product over the rows, which must outlive the moments.
  kAbsent,    // Only the mean is known.
};

// The count, mean and scatter about the mean of one group of rows [X, y]. Copies are cheap.
struct Moments {
  // The number of rows of positive weight, or if !is_count_known, the number of covariances that
  // the scatter sums. It bounds the rank; statistical formulas use get_weight().
  Index count = 0;
  // One row per column of [X, y]. Column 0 is the mean and column 1 its rounding error, which keeps
  // merges exact under a large offset. The other columns hold the scatter in the form `form`.
  SharedMatrix storage{};
  ScatterForm form = ScatterForm::kDense;
  Index response_count = 0;  // The columns of y.
  bool is_count_known = true;
  // An estimate of the largest error of a scatter entry S(i, j) from single-precision products,
  // relative to sqrt(S(i, i) * S(j, j)). It is 0 if all products were in double precision.
  double relative_error = 0;
  std::shared_ptr<const ImplicitMatrix> implicit_scatter{};  // Set if form is kImplicit.
  std::optional<double> weight_sum{};  // Set if any of the rows came with weights.
  // Empty if unknown. Otherwise its two columns are a lower and an upper bound of each feature,
  // which hold for a row of weight w < 1 after its distance from the mean is multiplied by sqrt(w).
  SharedMatrix bounds{};

  static constexpr Index kMeanColumns = 2;

  bool is_empty() const { return count == 0; }
  bool is_factored() const { return form == ScatterForm::kFactor; }
  Index dim() const { return storage.rows(); }
  Index feature_count() const { return dim() - response_count; }
  auto mean() const { return Eigen::Map<const Vector>(storage.view().col(0).data(), dim()); }
  auto mean_error() const { return Eigen::Map<const Vector>(storage.view().col(1).data(), dim()); }

  SharedMatrix get_scatter_block() const {
    return storage.block(0, kMeanColumns, dim(), storage.cols() - kMeanColumns);
  }
  double get_weight() const { return weight_sum.value_or(to_double(count)); }
  // Returns the row count of the data that integer weights abbreviate, and at least `count`.
  Index get_expanded_count() const {
    return std::max(count, static_cast<Index>(std::min(get_weight(), 1e18)));
  }
  // Returns the divisor that converts the scatter to a covariance.
  double get_divisor() const { return get_weight() - (is_count_known && get_weight() > 1 ? 1 : 0); }
  // Returns this mean minus that of `other`, without cancellation.
  Vector subtract_mean(const Moments& other) const {
    return (mean() - other.mean()) + (mean_error() - other.mean_error());
  }
};

struct MomentsOptions {
  Index response_count = 0;  // The last columns of the table, which are y.
  bool has_scatter = true;
  Precision precision = Precision::kDouble;  // Means and scatter factors are always double.
};

// Reads the rows once. A group without rows of positive weight gives empty moments.
std::vector<Moments> accumulate(const GroupedRows& data, const MomentsOptions& options = {});
Moments accumulate(const Table& table, const MomentsOptions& options = {});

// The eigenproblems that a method solves, each for n_components eigenpairs.
struct EigenWorkload {
  Index n_components;
  Index group_solve_count = 1;   // On the scatter of each group.
  Index pooled_solve_count = 0;  // On sums over the groups.
};

// Like `accumulate`, but returns implicit moments if `workload` is estimated to be faster with
// those, or if the scatter matrices do not fit in memory. The rows must outlive the result.
std::vector<Moments> accumulate_for_eigensolver(const GroupedRows& data,
                                                const EigenWorkload& workload,
                                                const MomentsOptions& options = {});

// Returns the moments of the rows of all `parts`, which must have the same columns and options.
Moments combine(std::vector<Moments> parts);

// `count` is the number of rows, or 0 if it is unknown. Throws InputFault, naming `group`, unless
// the covariance is finite, symmetric and semidefinite to within `precision`, the machine epsilon
// of the format in which it was computed.
Moments moments_from_covariance(ConstMatrixRef covariance, ConstVectorRef mean, Index count,
                                double precision, Index group = -1);

}  // namespace anchorpca
