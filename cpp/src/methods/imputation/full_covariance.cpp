#include <vector>

#include "kernels/product.hpp"
#include "linalg/cholesky.hpp"
#include "methods/imputation/conditional_means.hpp"
#include "methods/imputation/covariance_model.hpp"

namespace anchorpca::imputation {
namespace {

// Keeps the Newton step of a mean defined for a feature that its domain never observes.
constexpr double kMeanDamping = 1e-3;

class FullCovarianceModel final : public CovarianceModel {
 public:
  explicit FullCovarianceModel(TrainingRows& rows)
      : CovarianceModel(rows),
        sums_(rows.segments.size()),
        first_segments_(rows.get_domain_count() + 1) {
    for (Index i = 0; i < std::ssize(rows.segments); ++i)
      first_segments_[rows.segments[i].domain + 1] = i + 1;
    const Index size = rows.get_feature_count();
    shared_covariance_ = Matrix::Zero(size, size);
    update_statistics({.shrinkage = 1});  // An E-step under a unit covariance.
  }

  double run_iteration(Regularization regularization) override {
    return update_statistics(regularization);
  }

  Gaussians make_gaussians(Regularization regularization) const override {
    const Index size = rows_.get_feature_count();
    const Index count = regularization.prior_row_count < kInfinity ? rows_.get_domain_count() : 1;
    SharedMatrix precisions(size, size * count);
    parallel_for(count, multiply_as_double(count, size, size, 2 * size), [&](Index domain) {
      precisions.mutable_view().middleCols(domain * size, size) =
          invert_covariance(compute_covariance(domain, regularization));
    });
    return {{}, Vector::Ones(size), {}, precisions};
  }

  Gaussians pool_domains(const Matrix& factors, const Matrix& offsets,
                         const Vector& ridge) override {
    const Vector weights = rows_.row_counts / rows_.row_counts.sum();
    const Matrix weighted_offsets = offsets * weights.asDiagonal();
    Matrix covariance = multiply(weighted_offsets, offsets.transpose());
    for (Index domain = 0; domain < rows_.get_domain_count(); ++domain) {
      const auto factor = factors.col(domain).asDiagonal();
      covariance += weights[domain] * (factor * get_own_covariance(domain) * factor);
    }
    covariance.diagonal() += ridge;
    return {{}, Vector::Ones(covariance.rows()), {}, SharedMatrix(invert_covariance(covariance))};
  }

 private:
  // Sums over the completed rows of a segment. Only the lower triangles are valid.
  struct Sums {
    Vector values;
    Matrix products;
    Matrix conditional_covariances;
  };

  // `reduce_domain` stores it in the domain's first segment.
  const Matrix& get_own_covariance(Index domain) const {
    return sums_[first_segments_[domain]].products;
  }

  // The shrinkage enters through the shared covariance alone. A feature that the domain never
  // observes then keeps the shared regression on the other features as a fixed point.
  Matrix compute_covariance(Index domain, Regularization regularization) const {
    const double weight = regularization.compute_own_weight(rows_.row_counts[domain]);
    Matrix covariance = (1 - weight) * shared_covariance_;
    if (weight > 0) covariance += weight * get_own_covariance(domain);
    covariance.diagonal().array() += ((1 - weight) * regularization.shrinkage) + kMinShrinkage;
    return covariance;
  }

  double update_statistics(Regularization regularization) {
    const Index size = rows_.get_feature_count();
    const Index domain_count = rows_.get_domain_count();
    const Gaussians gaussians = make_gaussians(regularization);
    const double change = rows_.impute(mean_steps_, [&](Index i) {
      const TrainingRows::Segment& segment = rows_.segments[i];
      auto block = rows_.get_rows(segment);
      sums_[i].conditional_covariances.setZero(size, size);
      fill_conditional_means(gaussians, segment.domain, segment.patterns, block,
                             &sums_[i].conditional_covariances);
      sums_[i].values.setZero(size);
      for (Index row = 0; row < block.cols(); ++row) sums_[i].values += block.col(row);
    });
    // The mean steps need the covariances of the E-step, which the products then overwrite.
    parallel_for(
        domain_count, multiply_as_double(domain_count, size, size, size),
        [&](Index domain) { update_mean(domain, compute_covariance(domain, regularization)); });
    parallel_for(std::ssize(sums_), rows_.row_counts.sum() * multiply_as_double(size, size + 32),
                 [&](Index i) {
                   sums_[i].products.setZero(size, size);
                   syrk_lower(sums_[i].products,
                              table_of(rows_.get_rows(rows_.segments[i]).transpose()));
                 });
    parallel_for(domain_count, multiply_as_double(sums_.size(), size, size, 16),
                 [&](Index domain) { reduce_domain(domain); });
    shared_covariance_.setZero();
    const double row_count = rows_.row_counts.sum();
    for (Index domain = 0; domain < domain_count; ++domain)
      shared_covariance_ += rows_.row_counts[domain] / row_count * get_own_covariance(domain);
    return change;
  }

  // EM moves the mean of a feature only by its observed fraction of the error. Newton's step on the
  // likelihood, S * (S - C)^-1 * mean, has the same fixed point. C is the mean conditional
  // covariance.
  void update_mean(Index domain, Matrix covariance) {
    Sums& total = sums_[first_segments_[domain]];
    for (Index i = first_segments_[domain] + 1; i < first_segments_[domain + 1]; ++i) {
      total.values += sums_[i].values;
      total.conditional_covariances += sums_[i].conditional_covariances;
    }
    total.values /= rows_.row_counts[domain];
    total.conditional_covariances /= rows_.row_counts[domain];
    mean_steps_.col(domain) = total.values;
    Matrix lower = covariance - ((1 - kMeanDamping) * total.conditional_covariances);
    if (!cholesky_in_place(lower)) return;
    Vector solution = total.values;
    solve_lower(lower, solution);
    solve_lower_transposed(lower, solution);
    copy_lower_to_upper(covariance);
    multiply_into(mean_steps_.col(domain), covariance, solution);
  }

  void reduce_domain(Index domain) {
    Sums& total = sums_[first_segments_[domain]];
    for (Index i = first_segments_[domain] + 1; i < first_segments_[domain + 1]; ++i)
      total.products += sums_[i].products;
    const double weight = 1 / rows_.row_counts[domain];
    for (Index j = 0; j < total.values.size(); ++j) {
      total.products.col(j) = (weight * total.products.col(j)) +
                              total.conditional_covariances.col(j) -
                              (total.values[j] * total.values);
    }
    copy_lower_to_upper(total.products);
  }

  std::vector<Sums> sums_;
  std::vector<Index> first_segments_;  // Of each domain, then the segment count.
  Matrix shared_covariance_;
};

}  // namespace

Matrix invert_covariance(const Matrix& covariance) {
  const Matrix lower = factorize_with_jitter(covariance);
  const Index size = covariance.rows();
  Matrix inverse_factor = Matrix::Identity(size, size);
  // The inverse factor is lower triangular, so each panel solves only a trailing system.
  constexpr Index kPanelWidth = 32;
  for (Index first = 0; first < size; first += kPanelWidth) {
    const Index height = size - first;
    solve_lower(lower.bottomRightCorner(height, height),
                inverse_factor.block(first, first, height, std::min(kPanelWidth, height)));
  }
  return compute_gram(table_of(inverse_factor));
}

std::unique_ptr<CovarianceModel> make_full_covariance_model(TrainingRows& rows) {
  return std::make_unique<FullCovarianceModel>(rows);
}

}  // namespace anchorpca::imputation
