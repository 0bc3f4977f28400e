#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/product.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"
#include "methods/imputation/conditional_means.hpp"
#include "methods/imputation/covariance_model.hpp"
#include "runtime/random.hpp"

namespace anchorpca::imputation {
namespace {

// Subspace iterations on new rows. Later, one per EM iteration follows the changes of the rows.
constexpr Index kInitialSubspaceIterations = 3;

// All domains share loadings that span the leading principal axes of the completed rows, and a
// diagonal for the rest of the variance. Each domain has its own covariance of the scores. The
// conditional covariances are left out of the M-step, as in regularised iterative PCA (Josse and
// Husson 2012).
class LowRankCovarianceModel final : public CovarianceModel {
 public:
  explicit LowRankCovarianceModel(TrainingRows& rows) : CovarianceModel(rows) {
    for (const TrainingRows::Segment& segment : rows.segments) {
      auto block = rows.get_rows(segment);
      segment.patterns.for_each_value([&](Index feature, Index row) { block(feature, row) = 0; });
    }
    center_rows();
    initialize_loadings();
  }

  double run_iteration(Regularization regularization) override {
    const Gaussians gaussians = make_gaussians(regularization);
    const double change = rows_.impute(mean_steps_, [&](Index i) {
      const TrainingRows::Segment& segment = rows_.segments[i];
      auto block = rows_.get_rows(segment);
      block.array().colwise() /= gaussians.scale.array();
      fill_conditional_means(gaussians, segment.domain, segment.patterns, block);
      block.array().colwise() *= gaussians.scale.array();
    });
    update_mean_steps(gaussians, center_rows());
    update_loadings();
    update_variances();
    return change;
  }

  Gaussians make_gaussians(Regularization regularization) const override {
    return make_gaussians_with_ridge(
        Vector::Constant(rows_.get_feature_count(), regularization.shrinkage + kMinShrinkage),
        regularization);
  }

  Gaussians pool_domains(const Matrix& factors, const Matrix& offsets,
                         const Vector& ridge) override {
    for (Index domain = 0; domain < rows_.get_domain_count(); ++domain) {
      rows_.get_rows(domain).array().colwise() *= factors.col(domain).array();
      rows_.get_rows(domain).colwise() += offsets.col(domain);
    }
    initialize_loadings();
    return make_gaussians_with_ridge(ridge, {});
  }

 private:
  // Noise of variance `ridge` gives whitened eigenvalues up to the Marchenko-Pastur edge. That much
  // of each eigenvalue is moved to the diagonal, which also selects the rank. Returns the axes of
  // the scores that remain, and the loadings on them.
  std::pair<Matrix, Matrix> threshold_loadings(const Vector& ridge) const {
    const double edge =
        std::pow(1 + std::sqrt(to_double(loadings_.cols()) / to_double(scores_.rows())), 2);
    const Matrix whitened = loadings_ * ridge.cwiseSqrt().cwiseInverse().asDiagonal();
    const Eigenpairs pairs = compute_top_eigenpairs(compute_gram(table_of(whitened.transpose())),
                                                    {.count = loadings_.rows()});
    const Index rank = (pairs.values.array() > edge).count();
    if (rank == 0)
      return {Matrix::Identity(loadings_.rows(), 1), Matrix::Zero(1, loadings_.cols())};
    Matrix axes = pairs.vectors.leftCols(rank);
    const Vector gains = (1 - (edge / pairs.values.head(rank).array())).sqrt();
    Matrix loadings = gains.asDiagonal() * multiply(axes.transpose(), loadings_);
    return {std::move(axes), std::move(loadings)};
  }

  Gaussians make_gaussians_with_ridge(const Vector& ridge, Regularization regularization) const {
    const std::pair<Matrix, Matrix> thresholded = threshold_loadings(ridge);
    const Matrix& axes = thresholded.first;
    const Index rank = axes.cols();
    const Vector residual_squares =
        squares_ -
        (to_double(scores_.rows()) * thresholded.second.colwise().squaredNorm().transpose());
    const Vector noise_scale =
        (residual_squares.cwiseMax(0.0).cwiseQuotient(observed_counts_) + ridge).cwiseSqrt();
    const SharedMatrix loadings(
        Matrix(thresholded.second * noise_scale.cwiseInverse().asDiagonal()));
    const Matrix gram = compute_gram(table_of(loadings.view().transpose()));
    const Index count = regularization.prior_row_count < kInfinity ? rows_.get_domain_count() : 1;
    SharedMatrix precisions(rank, rank * count);
    parallel_for(count, multiply_as_double(count, rank, rank, 2 * rank), [&](Index domain) {
      const double weight = regularization.compute_own_weight(rows_.row_counts[domain]);
      Matrix covariance = (1 - weight) * Matrix::Identity(rank, rank);
      if (weight > 0) {
        const Matrix scores = multiply(
            scores_.middleRows(rows_.get_first_row(domain), rows_.get_row_count(domain)), axes);
        syrk_lower(covariance, table_of(scores),
                   weight * to_double(scores_.rows()) / to_double(scores.rows()));
      }
      precisions.mutable_view().middleCols(domain * rank, rank) =
          gram + invert_covariance(covariance);
    });
    return {{}, noise_scale, loadings, precisions};
  }

  // Subtracts the mean of each domain's completed rows, and returns the means.
  Matrix center_rows() {
    Matrix means = Matrix::Zero(rows_.get_feature_count(), rows_.get_domain_count());
    for (Index domain = 0; domain < rows_.get_domain_count(); ++domain) {
      const auto block = rows_.get_rows(domain);
      for (Index row = 0; row < block.cols(); ++row) means.col(domain) += block.col(row);
      means.col(domain) /= rows_.row_counts[domain];
    }
    rows_.shift_rows(means);
    return means;
  }

  // Imputed values have no residual, so the mean of the completed rows includes only the observed
  // fraction of a feature's mean residual. The step is the remainder.
  void update_mean_steps(const Gaussians& gaussians, const Matrix& means) {
    Matrix residuals = gaussians.scale.cwiseInverse().asDiagonal() * means;
    const auto loadings = gaussians.loadings.view();
    Matrix latents = multiply(loadings, residuals);
    const Index rank = latents.rows();
    parallel_for(
        means.cols(), multiply_as_double(means.cols(), rank, rank, rank), [&](Index domain) {
          const Matrix lower = factorize_with_jitter(gaussians.get_precision(domain).view());
          solve_lower(lower, latents.col(domain));
          solve_lower_transposed(lower, latents.col(domain));
        });
    multiply_add(residuals, loadings.transpose(), latents, -1);
    for (Index domain = 0; domain < means.cols(); ++domain) {
      const auto counts = rows_.observed_counts.col(domain).array();
      mean_steps_.col(domain) =
          (counts > 0)
              .select((rows_.row_counts[domain] / counts.max(1.0) - 1) * gaussians.scale.array() *
                          residuals.col(domain).array(),
                      0.0);
    }
  }

  void initialize_loadings() {
    const auto values = rows_.get_all_rows();
    loadings_.resize(std::min(kMaxImputerRank, values.cols()), values.rows());
    Random(0).fill(loadings_);
    for (Index i = 0; i < kInitialSubspaceIterations; ++i) update_loadings();
    update_variances();
  }

  // One step of subspace iteration, whose time is linear in the rows, unlike an exact
  // eigensolver's.
  void update_loadings() {
    const auto values = rows_.get_all_rows();
    scores_ = multiply(loadings_, values).transpose();
    orthonormalize(scores_);
    multiply_into(loadings_, scores_.transpose(), values.transpose());
    loadings_ /= std::sqrt(to_double(values.cols()));
  }

  void update_variances() {
    const auto values = rows_.get_all_rows();
    squares_.setZero(values.rows());
    for (Index row = 0; row < values.cols(); ++row) squares_ += values.col(row).cwiseAbs2();
    observed_counts_ = rows_.observed_counts.rowwise().sum();
  }

  Matrix loadings_;  // One column per feature, for scores of unit pooled covariance.
  Matrix scores_;    // Orthonormal columns, with one row per stored row.
  Vector squares_;   // The sum of squares of each feature.
  Vector observed_counts_;
};

}  // namespace

std::unique_ptr<CovarianceModel> make_low_rank_covariance_model(TrainingRows& rows) {
  return std::make_unique<LowRankCovarianceModel>(rows);
}

}  // namespace anchorpca::imputation
