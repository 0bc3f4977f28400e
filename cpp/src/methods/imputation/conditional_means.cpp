#include "methods/imputation/conditional_means.hpp"

#include <algorithm>
#include <stdexcept>

#include "anchorpca/parallel.hpp"
#include "kernels/product.hpp"
#include "kernels/simd.hpp"
#include "linalg/cholesky.hpp"

namespace anchorpca::imputation {
namespace {

// Positive definite matrices that are inverted together, one per SIMD lane. They are too small for
// vectorisation within a matrix. A lane's result does not depend on the other lanes.
class BatchedInverter {
 public:
  static constexpr Index kVectorCount = 2;  // Independent sums hide the FMA latency.
  static constexpr Index kLaneCount = kVectorCount * kSimdWidth;

  explicit BatchedInverter(Index max_size)
      : stride_(max_size + 1), storage_(kLaneCount, stride_ * (max_size + 2)) {}

  // The entry (i, j) of every lane. Only j <= i is input and output.
  double* get_entry(Index i, Index j) {
    return storage_.data() + (((i * stride_) + j) * kLaneCount);
  }

  void invert(Index size) {
    factorize(size);
    // Row j of the upper triangle becomes column j of L^-1, whose diagonal is 1.
    for (Index i = 1; i < size; ++i) {
      for (Index j = 0; j < i; ++j) {
        const Lanes sum =
            add_dot(load(get_entry(i, j)), get_entry(i, j + 1), get_entry(j, j + 1), i - j - 1);
        store(sum, get_entry(j, i), SimdVector::broadcast(-1));
      }
    }
    // The inverse is L^-T * D^-1 * L^-1.
    double* const scaled = get_entry(stride_ - 1, 0);
    for (Index i = 0; i < size; ++i) {
      for (Index k = i + 1; k < size; ++k)
        store(multiply(get_entry(i, k), get_inverse_pivot(k)), scaled + (k * kLaneCount));
      const double* const tail = scaled + ((i + 1) * kLaneCount);
      for (Index j = 0; j <= i; ++j) {
        const Lanes first =
            j < i ? multiply(get_entry(j, i), get_inverse_pivot(i)) : load(get_inverse_pivot(i));
        store(add_dot(first, tail, get_entry(j, i + 1), size - i - 1), get_entry(i, j));
      }
    }
  }

 private:
  using Lanes = std::array<SimdVector, kVectorCount>;

  static ANCHORPCA_INLINE Lanes load(const double* source) {
    return {SimdVector::load(source), SimdVector::load(source + kSimdWidth)};
  }
  static ANCHORPCA_INLINE void store(const Lanes& values, double* destination) {
    values[0].store(destination);
    values[1].store(destination + kSimdWidth);
  }
  static ANCHORPCA_INLINE void store(const Lanes& values, double* destination, SimdVector factor) {
    store({values[0] * factor, values[1] * factor}, destination);
  }
  static ANCHORPCA_INLINE Lanes multiply(const double* left, const double* right) {
    const Lanes a = load(left), b = load(right);
    return {a[0] * b[0], a[1] * b[1]};
  }
  static ANCHORPCA_INLINE Lanes add_dot(Lanes sum, const double* left, const double* right,
                                        Index count) {
    for (Index k = 0; k < count * kLaneCount; k += kLaneCount) {
      const Lanes a = load(left + k), b = load(right + k);
      sum = {fma(a[0], b[0], sum[0]), fma(a[1], b[1], sum[1])};
    }
    return sum;
  }

  double* get_inverse_pivot(Index i) { return get_entry(stride_, i); }

  // Overwrites the strict lower triangle with L of L * D * L'.
  void factorize(Index size) {
    const SimdVector minus_one = SimdVector::broadcast(-1);
    double* const negated = get_entry(stride_ - 1, 0);  // Row i of -L * D.
    for (Index i = 0; i < size; ++i) {
      for (Index j = 0; j < i; ++j) {
        const Lanes product = add_dot(load(get_entry(i, j)), negated, get_entry(j, 0), j);
        const Lanes inverse_pivot = load(get_inverse_pivot(j));
        store(product, negated + (j * kLaneCount), minus_one);
        store({product[0] * inverse_pivot[0], product[1] * inverse_pivot[1]}, get_entry(i, j));
      }
      const Lanes diagonal = load(get_entry(i, i));
      const Lanes pivot = add_dot(diagonal, negated, get_entry(i, 0), i);
      for (Index v = 0; v < kVectorCount; ++v) {
        const SimdVector min_pivot = diagonal[v] * SimdVector::broadcast(kEpsilon);
        (SimdVector::broadcast(1) / max(pivot[v], min_pivot))
            .store(get_inverse_pivot(i) + (v * kSimdWidth));
      }
    }
  }

  Index stride_;
  Matrix storage_;  // The matrices, then one row of workspace, then 1 / D.
};

// Stores precision(features, features) in one lane, padded with the identity up to `size`.
void gather_precision_block(const SharedMatrix::ConstMap& precision,
                            std::span<const std::int32_t> features, Index size, Index lane,
                            BatchedInverter& inverter) {
  constexpr Index kStep = BatchedInverter::kLaneCount;
  for (Index i = 0; i < size; ++i) {
    double* const row = inverter.get_entry(i, 0) + lane;
    if (i < std::ssize(features)) {
      const double* const source = precision.col(features[i]).data();
      for (Index j = 0; j <= i; ++j) row[j * kStep] = source[features[j]];
    } else {
      for (Index j = 0; j <= i; ++j) row[j * kStep] = i == j ? 1 : 0;
    }
  }
}

// x_m = -P_mm^-1 * P_mo * x_o, where P_mm^-1 is the conditional covariance.
void fill_from_precision(const SharedMatrix::ConstMap& precision, const MissingPatterns& patterns,
                         MatrixRef rows, Matrix* covariance_sum) {
  constexpr Index kLaneCount = BatchedInverter::kLaneCount;
  const Index max_size = std::ssize(patterns[patterns.size() - 1].features);
  BatchedInverter inverter(max_size);
  Matrix covariance(max_size, max_size);
  Vector values(max_size);
  for (Index first = 0; first < patterns.size(); first += kLaneCount) {
    check_interrupt();
    const Index count = std::min(kLaneCount, patterns.size() - first);
    const Index padded_size = std::ssize(patterns[first + count - 1].features);
    for (Index lane = 0; lane < kLaneCount; ++lane) {
      gather_precision_block(precision, patterns[first + std::min(lane, count - 1)].features,
                             padded_size, lane, inverter);
    }
    inverter.invert(padded_size);
    for (Index lane = 0; lane < count; ++lane) {
      const auto [row_indices, features] = patterns[first + lane];
      const Index size = std::ssize(features);
      for (Index i = 0; i < size; ++i) {
        const double* const row = inverter.get_entry(i, 0) + lane;
        for (Index j = 0; j <= i; ++j) covariance(i, j) = covariance(j, i) = row[j * kLaneCount];
      }
      for (const Index row : row_indices) {
        auto product = values.head(size);
        for (Index i = 0; i < size; ++i) product[i] = precision.col(features[i]).dot(rows.col(row));
        for (Index i = 0; i < size; ++i)
          rows(features[i], row) = -covariance.col(i).head(size).dot(product);
      }
      if (covariance_sum == nullptr) continue;
      const double weight = to_double(row_indices.size());
      for (Index j = 0; j < size; ++j) {
        double* const column = covariance_sum->col(features[j]).data();
        for (Index i = j; i < size; ++i) column[features[i]] += weight * covariance(i, j);
      }
    }
  }
}

void solve_factorized(const Matrix& lower, Vector& values) {
  solve_lower(lower, values);
  solve_lower_transposed(lower, values);
}

// With loadings V and latent precision H, x_m = V_m' * (H - V_m * V_m')^-1 * V_o * x_o. If
// `precision` is empty, H is the identity, and a pattern with few features solves the smaller
// system of x_m = (I - V_m' * V_m)^-1 * V_m' * V_o * x_o.
void solve_patterns(ConstMatrixRef loadings, ConstMatrixRef precision,
                    const MissingPatterns& patterns, MatrixRef rows) {
  const Index rank = loadings.rows();
  const Matrix products = multiply(loadings, rows);
  Matrix gathered(rank, std::ssize(patterns[patterns.size() - 1].features));
  for (Index index = 0; index < patterns.size(); ++index) {
    check_interrupt();
    const auto [row_indices, features] = patterns[index];
    const Index count = std::ssize(features);
    auto missing = gathered.leftCols(count);
    for (Index i = 0; i < count; ++i) missing.col(i) = loadings.col(features[i]);
    const bool is_latent_system = count > rank;
    Matrix system = precision;
    if (system.size() == 0) system.setIdentity(std::min(count, rank), std::min(count, rank));
    syrk_lower(system, is_latent_system ? table_of(missing.transpose()) : table_of(missing), -1);
    const Matrix lower = factorize_with_jitter(system);
    Vector values(count);
    for (const Index row : row_indices) {
      Vector latent = products.col(row);
      if (is_latent_system) solve_factorized(lower, latent);
      for (Index i = 0; i < count; ++i) values[i] = missing.col(i).dot(latent);
      if (!is_latent_system) solve_factorized(lower, values);
      for (Index i = 0; i < count; ++i) rows(features[i], row) = values[i];
    }
  }
}

void fill_from_loadings(ConstMatrixRef loadings, ConstMatrixRef precision,
                        const MissingPatterns& patterns, MatrixRef rows) {
  const Index rank = loadings.rows();
  if (std::ssize(patterns[0].features) > rank)
    return solve_patterns(loadings, precision, patterns, rows);
  // With H = L * L', the loadings L^-1 * V have the identity as their latent precision.
  Matrix inverse_factor = Matrix::Identity(rank, rank);
  solve_lower(factorize_with_jitter(precision), inverse_factor);
  solve_patterns(multiply(inverse_factor, loadings), Matrix(), patterns, rows);
}

}  // namespace

void fill_conditional_means(const Gaussians& gaussians, Index gaussian,
                            const MissingPatterns& patterns, MatrixRef rows,
                            Matrix* covariance_sum) {
  if (patterns.size() == 0) return;
  patterns.for_each_value([&](Index feature, Index row) { rows(feature, row) = 0; });
  const SharedMatrix precision = gaussians.get_precision(gaussian);
  if (gaussians.is_low_rank()) {
    fill_from_loadings(gaussians.loadings.view(), precision.view(), patterns, rows);
  } else {
    fill_from_precision(precision.view(), patterns, rows, covariance_sum);
  }
}

Matrix factorize_with_jitter(const Matrix& matrix) {
  const Vector jitter = kEpsilon * matrix.diagonal().cwiseMax(kEpsilon);
  std::optional<Matrix> lower = cholesky_with_jitter(matrix, jitter, 16, 1 / (kEpsilon * kEpsilon));
  if (!lower)
    throw std::invalid_argument("A covariance matrix of the imputer is not positive definite.");
  return std::move(*lower);
}

double estimate_imputation_flops(Index n_features, double missing_count) {
  const double p = to_double(n_features);
  if (n_features <= kMaxFullCovarianceFeatures)
    return (16 * p) + (missing_count * (p + (missing_count * (missing_count + 32))));
  const double rank = to_double(kMaxImputerRank);
  return rank * (p + (rank * (missing_count + rank)));
}

}  // namespace anchorpca::imputation
