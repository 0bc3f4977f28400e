#include "anchorpca/sliced.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/product.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"
#include "methods/checks.hpp"
#include "methods/precision/rounding_check.hpp"
#include "methods/rounding_noise.hpp"
#include "moments/scaling.hpp"
#include "moments/scatter.hpp"
#include "runtime/memory.hpp"

namespace anchorpca {
namespace {

// Oracle-approximating shrinkage (Chen, Wiesel, Eldar and Hero 2010), as a ridge that decreases
// linearly to 0 at n_samples = 10 * n_features.
double compute_automatic_ridge(const Vector& correlation_eigenvalues, double n_samples,
                               double n_features) {
  constexpr double kMaxShrinkage = 0.9;
  const double sum_of_squares = correlation_eigenvalues.squaredNorm();
  const double trace = correlation_eigenvalues.sum();
  const double excess = (n_samples + 1) * (sum_of_squares - (trace * trace / n_features));
  const double shrinkage =
      excess > 0 ? std::min((sum_of_squares + (trace * trace)) / excess, kMaxShrinkage)
                 : kMaxShrinkage;
  return shrinkage / (1 - shrinkage) * std::max(0.0, 1 - (n_samples / (10 * n_features)));
}

// The transformation to coordinates in which the correlation matrix plus the ridge is the identity,
// restricted to the span of the centered rows.
struct Whitening {
  Matrix matrix;
  Matrix eigenvectors;     // Of the correlation matrix, one per column of `matrix`.
  Vector total_variances;  // The diagonal whitened covariance; below 1 if ridge > 0.
  double ridge;

  Whitening(const Moments& total_moments, const Vector& column_epsilons,
            std::optional<double> requested_ridge) {
    const double n_samples = total_moments.get_weight();
    FeatureStatistics statistics = compute_feature_statistics({&total_moments, 1});
    statistics.divisor = n_samples;
    // An infinite scale excludes a constant column, including its rounding noise.
    const Vector scale = statistics.compute_scales(kInfinity);
    const Moments standardized = rescale_moments(total_moments, scale);
    const SymmetricOperator scatter = make_scatter_operator(standardized);
    Eigenpairs pairs = compute_top_eigenpairs(scatter, {total_moments.dim()});
    const std::vector<Index> retained_indices = select_above_noise_floor(
        pairs, compute_input_noise_floors(scatter.diagonal(), standardized.mean(), standardized,
                                          column_epsilons));
    if (retained_indices.empty()) throw InputFault("has no variance: every column is constant", {});
    const Vector values = pairs.values(retained_indices) / n_samples;
    if (total_moments.relative_error > 0) {
      // Whitening would amplify the rounding errors in directions without variance.
      require_precision(values.size() == (scale.array() < kInfinity).count() &&
                        total_moments.relative_error <=
                            kSinglePrecisionTolerance * values.minCoeff());
    }
    ridge = requested_ridge.value_or(
        compute_automatic_ridge(values, n_samples, to_double(total_moments.dim())));
    const Vector inverses = (values.array() + ridge).inverse();
    matrix.resize(total_moments.dim(), values.size());
    eigenvectors = std::move(pairs.vectors);
    for (Index j = 0; j < matrix.cols(); ++j) {
      if (retained_indices[j] != j) eigenvectors.col(j) = eigenvectors.col(retained_indices[j]);
      matrix.col(j) = std::sqrt(inverses[j]) * eigenvectors.col(j).cwiseQuotient(scale);
    }
    eigenvectors.conservativeResize(Eigen::NoChange, matrix.cols());
    total_variances = values.cwiseProduct(inverses);
  }
};

// Returns the sum over slices of f * (C - I)^2, where f is the slice's weight and C its whitened
// covariance, or its second moment if is_uncentered. Column h of `means` is sqrt(f) times the
// whitened mean of slice h.
Matrix compute_mean_squared_deviation(std::span<const Moments> slices, const Whitening& whitening,
                                      const Matrix& means, double n_samples, bool is_uncentered) {
  const Index rank = whitening.total_variances.size();
  Matrix sum = Matrix::Zero(rank, rank);
  for (Index h = 0; h < std::ssize(slices); ++h) {
    check_interrupt();
    const double slice_weight = slices[h].get_weight() / n_samples;
    Matrix deviation =
        make_scatter_operator(slices[h]).compute_rayleigh_quotient(whitening.matrix) /
        slices[h].get_weight();
    if (is_uncentered)
      multiply_add(deviation, means.col(h), means.col(h).transpose(), 1 / slice_weight);
    deviation.diagonal() -= whitening.total_variances;
    syrk_lower(sum, table_of(deviation.transpose()), slice_weight);
  }
  copy_lower_to_upper(sum);
  return sum;
}

SymmetricOperator make_factored_covariance(Matrix factor) {
  SymmetricOperator result(factor.rows());
  result.add_factor(1, SharedMatrix(std::move(factor)));
  return result;
}

Vector get_padded_eigenvalues(const Eigenpairs& pairs, Index size) {
  Vector values = Vector::Zero(size);
  values.head(pairs.size() + pairs.next_values.size()) << pairs.values, pairs.next_values;
  return values;
}

// Li's test uses the eigenvalues for ridge = 0.
void add_dimension_tests(SlicedFit& fit, const Matrix& means, const Whitening& whitening,
                         double n_samples) {
  const Index rank = means.rows();
  const SymmetricOperator between_covariance = make_factored_covariance(
      whitening.total_variances.cwiseSqrt().cwiseInverse().asDiagonal() * means);
  const Vector values = get_padded_eigenvalues(
      compute_top_eigenpairs(between_covariance, {.count = 1, .value_count = rank}), rank);
  fit.test_statistics.resize(std::min(rank, means.cols() - 1));
  for (Index d = 0; d < fit.test_statistics.size(); ++d) {
    fit.test_statistics[d] = n_samples * values.tail(rank - d).sum();
    fit.test_degrees.push_back((rank - d) * (means.cols() - d - 1));
  }
}

SymmetricOperator compute_kernel(SlicedMethod method, std::span<const Moments> slices,
                                 const Whitening& whitening, const Matrix& means,
                                 double n_samples) {
  if (method == SlicedMethod::kSir) return make_factored_covariance(means);
  const bool is_directional = method == SlicedMethod::kDirectionalRegression;
  SymmetricOperator kernel(means.rows());
  kernel.add_dense(is_directional ? 2 : 1,
                   SharedMatrix(compute_mean_squared_deviation(slices, whitening, means, n_samples,
                                                               is_directional)));
  if (is_directional) {
    const Matrix between_covariance = multiply(means, means.transpose());
    kernel.add_dense(2, SharedMatrix(multiply(between_covariance, between_covariance)));
    kernel.add_dense(2 * between_covariance.trace(), SharedMatrix(between_covariance));
  }
  return kernel;
}

// Every kernel is a sum of squares of whitened moments. The error of those moments, relative to
// the whitened total, is taken to be at most this; whitening amplifies their rounding errors.
constexpr double kWhitenedMomentTolerance = 1e-7;

// Returns at least n_components eigenpairs, including all that are tied with the last of those.
// Eigenvalues that an error of `moment_tolerance` in the whitened moments can explain are set to 0.
Eigenpairs compute_kernel_eigenpairs(const SymmetricOperator& kernel, Index n_components,
                                     double moment_tolerance) {
  const Index rank = kernel.dim();
  const double max_tie_gap = 4 * moment_tolerance * std::sqrt(std::max(kernel.trace(), 0.0));
  Eigenpairs pairs = compute_top_eigenpairs(
      kernel, {.count = n_components, .cluster_tolerance = max_tie_gap, .value_count = rank});
  Vector values = get_padded_eigenvalues(pairs, rank);
  const double zero_threshold = (moment_tolerance * moment_tolerance) + pairs.eigenvalue_tolerance;
  const Index nonzero_count = (values.array() > zero_threshold).count();
  values.tail(rank - nonzero_count).setZero();
  Matrix vectors = pairs.vectors.leftCols(std::min(nonzero_count, pairs.size()));
  if (vectors.cols() < n_components) {
    const Matrix null_space = compute_orthogonal_complement(vectors);
    vectors.conservativeResize(Eigen::NoChange, rank);
    vectors.rightCols(null_space.cols()) = null_space;
  }
  const Index vector_count = vectors.cols();
  return {values.head(vector_count), std::move(vectors), values.tail(rank - vector_count),
          pairs.eigenvalue_tolerance};
}

// Returns the first n_components eigenvectors in the original coordinates. The whitened axes depend
// on rounding if the correlation matrix has ties, so ties are resolved against the feature axes.
Matrix compute_directions(const Eigenpairs& pairs, const Whitening& whitening, Index n_components,
                          double moment_tolerance) {
  // An error in the moments moves the square roots of the eigenvalues by at most that error. The
  // shift widens the tolerance near 0 to include the eigensolver's own error.
  const double shift = std::pow(pairs.eigenvalue_tolerance / (2 * moment_tolerance), 2);
  const Matrix vectors =
      canonicalize_eigenvectors({.values = (pairs.values.array() + shift).sqrt().matrix(),
                                 .vectors = multiply(whitening.eigenvectors, pairs.vectors),
                                 .eigenvalue_tolerance = moment_tolerance},
                                n_components);
  return multiply(whitening.matrix,
                  multiply(vectors.transpose(), whitening.eigenvectors).transpose());
}

// The total scatter, its standardized copy, its eigenvectors and the whitening matrix.
void check_whitening_memory(Index n_samples, Index n_features) {
  require_memory(multiply_as_double(4, n_features, std::min(n_samples, n_features)),
                 "the whitening of X");
}

SlicedFit solve_sliced(std::span<const Moments> slice_moments, const Moments& total_moments,
                       const Vector& column_epsilons, const SlicedOptions& options) {
  const Index n_features = total_moments.dim();
  check_component_count(options.n_components, n_features);
  check_weight_sum(total_moments, 2, "a covariance", -1);
  for (Index h = 0; h < std::ssize(slice_moments); ++h) {
    if (slice_moments[h].is_empty()) throw InputFault("has no rows", {.group = h});
  }
  check_whitening_memory(total_moments.count, n_features);
  const bool is_sir = options.method == SlicedMethod::kSir;
  const double n_samples = total_moments.get_weight();
  const Whitening whitening(total_moments, column_epsilons, options.ridge);
  const Index rank = whitening.total_variances.size();

  SlicedFit fit;
  Matrix mean_offsets(n_features, slice_moments.size());
  for (Index h = 0; h < mean_offsets.cols(); ++h) {
    fit.slice_counts.push_back(slice_moments[h].count);
    fit.slice_weights.push_back(slice_moments[h].get_weight());
    mean_offsets.col(h) = std::sqrt(slice_moments[h].get_weight() / n_samples) *
                          slice_moments[h].subtract_mean(total_moments);
  }
  const Matrix means = multiply(mean_offsets.transpose(), whitening.matrix).transpose();
  const Index n_components =
      std::min({options.n_components, rank, is_sir ? mean_offsets.cols() - 1 : rank});
  // SIR's kernel is quadratic in the means; the other kernels are quadratic in the covariances.
  const double moment_scale =
      is_sir ? std::sqrt(whitening.total_variances[0]) : whitening.total_variances[0];
  const double moment_tolerance = kWhitenedMomentTolerance * moment_scale;
  const Eigenpairs pairs = compute_kernel_eigenpairs(
      compute_kernel(options.method, slice_moments, whitening, means, n_samples), n_components,
      moment_tolerance);

  fit.components = compute_directions(pairs, whitening, n_components, moment_tolerance);
  for (Index j = 0; j < n_components; ++j)
    fit.components.col(j) /= fit.components.col(j).cwiseAbs().maxCoeff();
  fit.components.colwise().normalize();
  fix_signs(fit.components);
  fit.mean = total_moments.mean();
  fit.eigenvalues = get_padded_eigenvalues(pairs, rank);
  fit.ridge = whitening.ridge;
  fit.precision = get_used_precision(total_moments);
  if (is_sir && n_samples > multiply_as_double(2, n_features))
    add_dimension_tests(fit, means, whitening, n_samples);
  return fit;
}

bool are_sliced_fits_close(const SlicedFit& fit, const SlicedFit& probe) {
  const Index count = fit.components.cols();
  if (probe.components.cols() != count) return false;
  // The directions can be nearly parallel, so their span is compared too.
  Matrix basis = fit.components;
  Matrix probe_basis = probe.components;
  orthonormalize(basis);
  orthonormalize(probe_basis);
  return (fit.components - probe.components).norm() <= kAutoPrecisionTolerance &&
         are_subspaces_close(basis, probe_basis) &&
         are_variances_close(fit.eigenvalues.head(count), probe.eigenvalues.head(count));
}

}  // namespace

SlicedFit fit_sliced(const GroupedRows& slices, const SlicedOptions& options) {
  const Index n_features = slices.cols();
  check_component_count(options.n_components, n_features);
  const bool is_sir = options.method == SlicedMethod::kSir;
  check_whitening_memory(slices.rows(), n_features);
  // SIR uses only the slice means. If the per-slice scatter matrices are large, a second pass over
  // the rows for the total scatter is cheaper than computing them.
  const bool is_means_only =
      is_sir && slices.is_coded() &&
      multiply_as_double(slices.groups(), n_features, 16) > to_double(slices.rows());
  const auto fit = [&](Precision precision) {
    const std::vector<Moments> slice_moments =
        accumulate(slices, {.has_scatter = !is_means_only, .precision = precision});
    const Moments total_moments = is_means_only
                                      ? accumulate(slices.tables[0], {.precision = precision})
                                      : combine(slice_moments);
    return fit_sliced(slice_moments, total_moments, slices.tables[0].get_column_epsilons(),
                      options);
  };
  const double solves_per_fit = is_sir ? 4 : to_double(8 + (2 * slices.groups()));
  return fit_with_double_fallback(
      select_precision(slices, options.precision, n_features, kRoundingProbeCount * solves_per_fit),
      fit);
}

SlicedFit fit_sliced(std::span<const Moments> slice_moments, const Moments& total_moments,
                     const Vector& column_epsilons, const SlicedOptions& options) {
  SlicedFit fit = solve_sliced(slice_moments, total_moments, column_epsilons, options);
  if (options.precision == Precision::kSingle || fit.precision == Precision::kDouble) return fit;
  Random random(1);
  for (int i = 0; i < kRoundingProbeCount; ++i) {
    // SIR reads no scatter of a slice. The other kernels subtract the total from those.
    const bool is_sir = options.method == SlicedMethod::kSir;
    const std::vector<Moments> perturbed =
        perturb_moments(is_sir ? std::span(&total_moments, 1) : slice_moments, random);
    require_precision(
        are_sliced_fits_close(fit, solve_sliced(is_sir ? slice_moments : std::span(perturbed),
                                                combine(perturbed), column_epsilons, options)));
  }
  return fit;
}

}  // namespace anchorpca
