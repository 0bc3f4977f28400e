#include "anchorpca/invariance.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <string>

#include "data/partition.hpp"
#include "data/row_blocks.hpp"
#include "kernels/product.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"
#include "methods/checks.hpp"
#include "methods/domains.hpp"
#include "methods/invariance/wald.hpp"
#include "runtime/memory.hpp"
#include "runtime/random.hpp"

namespace anchorpca {
namespace {

std::vector<Eigenpairs> compute_checked_spectra(std::span<const Moments> moments,
                                                const Domains& domains, Index n_components) {
  const Index n_features = domains.dim();
  for (Index e = 0; e < domains.size(); ++e) {
    if (moments[e].count <= n_features) {
      throw InputFault(
          "has a singular covariance: the test requires n_samples > n_features, got n_samples=" +
              std::to_string(moments[e].count) + " and n_features=" + std::to_string(n_features),
          {.group = e});
    }
    check_weight_sum(moments[e], n_features + 1, "the test", e);
    Index column = 0;
    if (domains.covariances[e].diagonal().minCoeff(&column) > 0) continue;
    throw InputFault("has a singular covariance because of a constant column",
                     {.group = e, .column = column});
  }
  std::vector<Eigenpairs> spectra = compute_top_eigenpairs_of_each(domains.covariances, n_features);
  for (Index e = 0; e < domains.size(); ++e) {
    Eigenpairs& pairs = spectra[e];
    if (pairs.size() < n_features) {
      throw InputFault(
          "has a singular covariance, of numerical rank " + std::to_string(pairs.size()) +
              " with n_features=" + std::to_string(n_features) +
              "; remove collinear columns, or pass scale=True if the column scales differ greatly",
          {.group = e});
    }
    if (n_components < n_features &&
        pairs.values[n_components - 1] - pairs.values[n_components] <= pairs.eigenvalue_tolerance) {
      throw InputFault("has tied eigenvalues at n_components=" + std::to_string(n_components) +
                           ", so its top subspace is not unique",
                       {.group = e});
    }
    fix_signs(pairs.vectors);  // Bootstrap draws must not depend on the eigensolver's signs.
  }
  return spectra;
}

// Returns each domain's mean over rows of (mean squared top score) * (mean squared bottom score).
Vector estimate_kurtosis(ScoreProductCallback compute_sums, std::span<const Moments> moments,
                         std::span<const Eigenpairs> spectra, const Vector& scale,
                         Index n_components) {
  const Index n_features = moments.front().dim();
  if (n_components == n_features) return Vector::Ones(std::ssize(moments));
  std::vector<Matrix> whitening_matrices;
  whitening_matrices.reserve(spectra.size());
  for (const Eigenpairs& pairs : spectra) {
    Matrix& whitening = whitening_matrices.emplace_back(
        pairs.values.cwiseSqrt().cwiseInverse().asDiagonal() * pairs.vectors.transpose());
    if (scale.size() > 0) whitening *= scale.cwiseInverse().asDiagonal();
  }
  Vector kurtosis = compute_sums(whitening_matrices);
  if (kurtosis.size() != std::ssize(moments)) {
    throw std::invalid_argument("compute_sums must return one sum per domain, got " +
                                std::to_string(kurtosis.size()) + " for " +
                                std::to_string(moments.size()) + " domains.");
  }
  for (Index e = 0; e < kurtosis.size(); ++e)
    kurtosis[e] /=
        multiply_as_double(moments[e].get_weight(), n_components, n_features - n_components);
  return kurtosis;
}

// Returns the orthonormal polar factor of `vectors` after projecting out `span`.
Matrix compute_projected_polar_factor(Matrix vectors, ConstMatrixRef span) {
  multiply_add(vectors, span, multiply(span.transpose(), vectors), -1);
  const Eigenpairs pairs =
      compute_top_eigenpairs(compute_gram(table_of(vectors)), {vectors.cols()});
  const Matrix scaled_vectors =
      pairs.vectors * pairs.values.cwiseSqrt().cwiseInverse().asDiagonal();
  return multiply(vectors, multiply(scaled_vectors, pairs.vectors.transpose()));
}

// The nearest Gaussian model in which shared_basis lies in every domain's top subspace.
class NullModel {
 public:
  NullModel(std::span<const Moments> moments, std::span<const Eigenpairs> spectra,
            Index n_components, ConstMatrixRef shared_basis)
      : covariance_factors_(spectra.size()),
        degrees_of_freedom_(spectra.size()),
        n_components_(n_components),
        shared_dim_(shared_basis.cols()) {
    // Domains are ordered by top eigenvalue, so that the draws do not depend on their labels.
    std::vector<Index> order(spectra.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](Index e) { return spectra[e].values[0]; });
    const Index n_features = shared_basis.rows();
    parallel_for(
        degrees_of_freedom_.size(),
        multiply_as_double(degrees_of_freedom_.size(), n_features, n_features, n_features, 16),
        [&](Index i) {
          const Eigenpairs& pairs = spectra[order[i]];
          const Matrix bottom_vectors = compute_projected_polar_factor(
              pairs.vectors.rightCols(n_features - n_components), shared_basis);
          covariance_factors_[i].resize(n_features, n_features);
          covariance_factors_[i] << compute_projected_polar_factor(
              pairs.vectors.leftCols(n_components), bottom_vectors),
              bottom_vectors;
          covariance_factors_[i] *= (pairs.values / pairs.values[0]).cwiseSqrt().asDiagonal();
          degrees_of_freedom_[i] = moments[order[i]].get_divisor();
        });
  }

  WaldStatistic draw_statistic(Random random) const {
    std::vector<Eigenpairs> spectra;
    spectra.reserve(degrees_of_freedom_.size());
    for (Index e = 0; e < degrees_of_freedom_.size(); ++e)
      spectra.push_back(draw_spectrum(e, random));
    return compute_wald_statistic(spectra, n_components_,
                                  compute_shared_directions(spectra, n_components_, shared_dim_),
                                  degrees_of_freedom_.cwiseInverse());
  }

 private:
  // Returns the eigenpairs of a Wishart matrix drawn by Bartlett's decomposition. It is not
  // normalized, because the statistic is scale invariant.
  Eigenpairs draw_spectrum(Index e, Random& random) const {
    const Index n_features = covariance_factors_[e].rows();
    Matrix bartlett_factor = Matrix::Zero(n_features, n_features);
    for (Index j = 0; j < n_features; ++j) {
      bartlett_factor(j, j) =
          std::sqrt(random.draw_chi_squared(degrees_of_freedom_[e] - to_double(j)));
      for (Index i = j + 1; i < n_features; ++i) bartlett_factor(i, j) = random.draw_normal();
    }
    const Matrix factor = multiply(covariance_factors_[e], bartlett_factor);
    Eigenpairs pairs =
        compute_top_eigenpairs(compute_gram(table_of(factor.transpose())), {n_features});
    // Eigenvalues can fall below the solver's tolerance if n_samples is close to n_features.
    const Index missing_count = n_features - pairs.size();
    pairs.values.conservativeResize(n_features);
    pairs.values.tail(missing_count).setConstant(pairs.eigenvalue_tolerance);
    pairs.vectors = complete_basis(std::move(pairs.vectors), n_features);
    return pairs;
  }

  std::vector<Matrix> covariance_factors_;
  Vector degrees_of_freedom_;
  Index n_components_;
  Index shared_dim_;
};

// Returns the Student t score of log(statistic) among the logarithms of n_draws null statistics.
WaldStatistic compute_bootstrap_score(double statistic, const NullModel& model, Index n_draws,
                                      Random seed_generator, double flops_per_draw) {
  require_memory(multiply_as_double(n_draws, 4), "the bootstrap");
  std::vector<std::uint64_t> draw_seeds(n_draws);
  for (std::uint64_t& seed : draw_seeds) seed = seed_generator.bits();
  std::vector<WaldStatistic> results(n_draws);
  parallel_for(n_draws, flops_per_draw * to_double(n_draws),
               [&](Index i) { results[i] = model.draw_statistic(Random(draw_seeds[i])); });
  Eigen::ArrayXd log_statistics(n_draws);
  for (Index i = 0; i < n_draws; ++i)
    log_statistics[i] = std::log(std::clamp(results[i].value, 1e-300, 1e300));
  const double variance =
      (log_statistics - log_statistics.mean()).square().sum() / to_double(n_draws - 1);
  return {(std::log(statistic) - log_statistics.mean()) /
              std::sqrt(variance * (1 + (1 / to_double(n_draws)))),
          std::ranges::all_of(results, &WaldStatistic::has_converged)};
}

// Assumes Gaussian rows if `compute_sums` is null.
InvariantSubspace run_dimension_tests(std::span<const Moments> moments,
                                      const ScoreProductCallback* compute_sums,
                                      const InvarianceOptions& options,
                                      FunctionRef<double(const DimensionTest&)> upper_tail) {
  const Index n_components = options.n_components;
  const Domains domains = prepare_domains(moments, {.scale = options.scale});
  const Index n_features = domains.dim();
  check_component_count(n_components, n_features);
  if (!domains.min_count)
    throw std::invalid_argument(
        "The test requires each domain's row count; pass counts to from_covariances.");
  const std::vector<Eigenpairs> spectra = compute_checked_spectra(moments, domains, n_components);
  const Matrix candidates = compute_shared_directions(spectra, n_components, n_components);

  InvariantSubspace result;
  if (compute_sums != nullptr)
    result.kurtosis =
        estimate_kurtosis(*compute_sums, moments, spectra, domains.scale, n_components);
  Vector variance_factors =
      compute_sums != nullptr ? result.kurtosis : Vector::Ones(domains.size());
  for (Index e = 0; e < domains.size(); ++e) variance_factors[e] /= moments[e].get_divisor();

  const Index constraint_count = domains.size() * (n_features - n_components);
  const double flops_per_draw =
      multiply_as_double(domains.size(), n_features + 24, n_features + 24, n_features + 24, 4);
  Index dim = n_components;
  for (; dim > std::max<Index>(0, n_features - constraint_count); --dim) {
    const WaldStatistic statistic =
        compute_wald_statistic(spectra, n_components, candidates.leftCols(dim), variance_factors);
    DimensionTest test{dim, statistic.value, (constraint_count - (n_features - dim)) * dim};
    result.has_converged = result.has_converged && statistic.has_converged;
    const double deflated_statistic =
        test.statistic * (1 - (to_double(n_features) / *domains.min_count));
    if (options.draws > 0 && deflated_statistic <= multiply_as_double(10, test.degrees)) {
      const NullModel model(moments, spectra, n_components, candidates.leftCols(dim));
      const Random seed_generator(Random(options.seed).bits() + static_cast<std::uint64_t>(dim));
      const WaldStatistic score = compute_bootstrap_score(test.statistic, model, options.draws,
                                                          seed_generator, flops_per_draw);
      test.score = score.value;
      result.has_converged = result.has_converged && score.has_converged;
    }
    test.p_value = upper_tail(test);
    result.tests.push_back(test);
    if (test.p_value >= options.alpha) break;
  }
  result.components = candidates.leftCols(dim);
  fix_signs(result.components);
  return result;
}

}  // namespace

Vector sum_score_products(const GroupedRows& rows, ConstMatrixRef means,
                          std::span<const Matrix> whitening_matrices, Index n_components) {
  const Index n_features = rows.cols();
  check_component_count(n_components, n_features);
  const auto sum_segment = [&](const Segment& segment) {
    double sum = 0;
    visit_weighted_blocks(
        *segment.table, segment.rows, means.col(segment.group), [&](Index first, MatrixRef block) {
          check_interrupt();
          const Matrix scores = multiply(whitening_matrices[segment.group], block);
          for (Index i = 0; i < scores.cols(); ++i) {
            // Both squared norms contain the weight.
            const double weight = segment.table->get_weight(segment.rows[first + i]);
            if (weight == 0) continue;
            sum += scores.col(i).head(n_components).squaredNorm() / weight *
                   scores.col(i).tail(n_features - n_components).squaredNorm();
          }
        });
    return sum;
  };
  Vector sums = Vector::Zero(means.cols());
  map_reduce_segments(
      rows, multiply_as_double(n_features, n_features + 32), sum_segment,
      [&](const Segment& segment, double partial_sum) { sums[segment.group] += partial_sum; });
  return sums;
}

InvariantSubspace find_invariant_subspace(std::span<const Moments> moments,
                                          ScoreProductCallback compute_sums,
                                          const InvarianceOptions& options,
                                          FunctionRef<double(const DimensionTest&)> upper_tail) {
  return run_dimension_tests(moments, &compute_sums, options, upper_tail);
}

InvariantSubspace find_invariant_subspace(std::span<const Moments> moments, const GroupedRows* rows,
                                          const InvarianceOptions& options,
                                          FunctionRef<double(const DimensionTest&)> upper_tail) {
  if (rows == nullptr) return run_dimension_tests(moments, nullptr, options, upper_tail);
  const auto compute_sums = [&](std::span<const Matrix> whitening_matrices) {
    Matrix means(rows->cols(), std::ssize(moments));
    for (Index e = 0; e < means.cols(); ++e) means.col(e) = moments[e].mean();
    return sum_score_products(*rows, means, whitening_matrices, options.n_components);
  };
  return find_invariant_subspace(moments, compute_sums, options, upper_tail);
}

}  // namespace anchorpca
