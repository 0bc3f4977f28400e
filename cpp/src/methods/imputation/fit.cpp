#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "anchorpca/imputation.hpp"
#include "methods/imputation/conditional_means.hpp"
#include "methods/imputation/covariance_model.hpp"
#include "runtime/memory.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace imputation {
namespace {

// Both regularisation paths divide their parameter by kPathRatio in each step.
constexpr double kPathRatio = 4;
constexpr Index kMaxIterationsPerStep = 5;
constexpr double kMaxPathShrinkage = 4;
constexpr double kMinPathShrinkage = 1e-8;
constexpr double kMinPriorRowCount = 0.05;
constexpr Index kMaxStepsWithoutImprovement = 2;
constexpr double kMinRelativeImprovement = 1e-4;
constexpr double kUnvalidatedShrinkage = 1e-2;  // For data too small to hold out a value.

// The means of features that a domain never observes.
constexpr Index kMeanIterationCount = 50;
constexpr double kMinOffsetShrinkage = 1.0 / 4096;
constexpr double kMaxOffsetShrinkage = 1e40;  // No regression, even on very large offsets.
constexpr Index kOffsetShrinkageCount = 12;
constexpr double kMaxOffsetErrorRatio = 0.9;
constexpr Index kOffsetFoldCount = 4;

// Returns the value of first, first / kPathRatio, ... for which `compute_error` is lowest, or
// `fallback` if no error is below `fallback_error`.
double search_path(double first, double min_value, double fallback, double fallback_error,
                   FunctionRef<double(double)> compute_error) {
  double best_value = fallback;
  double best_error = fallback_error;
  Index steps_without_improvement = 0;
  for (double value = first;
       value >= min_value && steps_without_improvement < kMaxStepsWithoutImprovement;
       value /= kPathRatio) {
    const double error = compute_error(value);
    ++steps_without_improvement;
    if (error < (1 - kMinRelativeImprovement) * best_error) {
      best_value = value;
      best_error = error;
      steps_without_improvement = 0;
    }
  }
  return best_value;
}

// An EM iteration multiplies the error by about the missing fraction. Returns the number of
// iterations that divide it by kPathRatio.
Index count_iterations_per_step(const TrainingRows& rows) {
  const double missing_count = std::max(rows.get_missing_count(), 1.0);
  const double log_rate = std::log1p(rows.observed_counts.sum() / missing_count);
  return std::clamp<Index>(std::llround(std::log(kPathRatio) / log_rate), 1, kMaxIterationsPerStep);
}

// EM converges slowly from mean imputation if the regularisation is weak, because each row then
// reproduces its own imputed values. Decreasing it gradually avoids that, and the error on the
// held-out values along this path selects it.
Regularization select_regularization(CovarianceModel& model, const TrainingRows& rows,
                                     std::optional<double> shrinkage) {
  const Index iteration_count = count_iterations_per_step(rows);
  const auto compute_error = [&](Regularization regularization) {
    for (Index i = 0; i < iteration_count; ++i) model.run_iteration(regularization);
    return rows.compute_validation_error();
  };
  if (shrinkage) {
    for (double value = kMaxPathShrinkage; value > std::max(*shrinkage, kMinPathShrinkage);
         value /= kPathRatio)
      compute_error({value});
  } else {
    shrinkage = search_path(kMaxPathShrinkage, kMinPathShrinkage, kMaxPathShrinkage, kInfinity,
                            [&](double value) { return compute_error({value}); });
  }
  if (rows.get_domain_count() == 1) return {*shrinkage};
  const double shared_error = compute_error({*shrinkage});
  return {*shrinkage, search_path(kPathRatio * rows.row_counts.mean(), kMinPriorRowCount, kInfinity,
                                  shared_error, [&](double value) {
                                    return compute_error({*shrinkage, value});
                                  })};
}

// Returns the weighted mean of the columns. It is exact in a row of equal entries.
Vector average_columns(const Matrix& columns, const Vector& weights) {
  Vector sum = Vector::Zero(columns.rows());
  for (Index i = 1; i < columns.cols(); ++i) sum += weights[i] * (columns.col(i) - columns.col(0));
  return columns.col(0) + (sum / weights.sum());
}

// Offsets between domains need not follow the covariance within them. Returns the shrinkage, at
// least `min_shrinkage`, under which that covariance best predicts the known offsets.
double select_offset_shrinkage(const CovarianceModel& model, const TrainingRows& rows,
                               const Matrix& means, double min_shrinkage) {
  Index reference = 0;
  rows.observed_counts.colwise().sum().maxCoeff(&reference);
  const Matrix offsets =
      (means.colwise() - means.col(reference)).array().colwise() / rows.scale.array();
  Vector errors = Vector::Zero(kOffsetShrinkageCount);
  const auto get_shrinkage = [&](Index i) {
    if (i == 0) return min_shrinkage;
    if (i + 1 == kOffsetShrinkageCount) return min_shrinkage + kMaxOffsetShrinkage;
    return min_shrinkage + (kMinOffsetShrinkage * std::pow(kPathRatio, to_double(i - 1)));
  };
  for (Index i = 0; i < errors.size(); ++i) {
    const Gaussians shared = model.make_gaussians({get_shrinkage(i)});
    const Matrix expected = offsets.array().colwise() / shared.scale.array();
    for (Index fold = 0; fold < kOffsetFoldCount; ++fold) {
      Matrix predicted = expected;
      for (Index feature = fold; feature < means.rows(); feature += kOffsetFoldCount)
        predicted.row(feature).setConstant(kMissing);
      const MissingPatterns patterns(predicted);
      fill_conditional_means(shared, 0, patterns, predicted);
      patterns.for_each_value([&](Index feature, Index domain) {
        const double error = std::abs(predicted(feature, domain) - expected(feature, domain));
        // The logarithm keeps one very large offset from deciding for all features.
        if (!std::isnan(error)) errors[i] += std::log1p(shared.scale[feature] * error);
      });
    }
  }
  const double max_error = (1 + kMinRelativeImprovement) * errors.minCoeff();
  // Equal errors mean that the known offsets carry no evidence against the covariance.
  if (errors.maxCoeff() <= max_error) return min_shrinkage;
  Index best = 0;
  while (errors[best] > max_error) ++best;
  // On unrelated offsets, some finite shrinkage often has a slightly lower error by chance.
  const Index last = errors.size() - 1;
  return get_shrinkage(errors[best] > kMaxOffsetErrorRatio * errors[last] ? last : best);
}

// The rows do not determine the mean of a feature that a domain never observes. It is imputed by
// treating the domains' means as rows that have the shared covariance.
void impute_unobserved_means(const CovarianceModel& model, const TrainingRows& rows,
                             double shrinkage, Matrix& means) {
  means = (rows.observed_counts.array() > 0).select(means, kMissing);
  const Gaussians shared =
      model.make_gaussians({select_offset_shrinkage(model, rows, means, shrinkage)});
  const Vector scale = rows.scale.cwiseProduct(shared.scale);
  const MissingPatterns patterns(means);
  Vector center(means.rows());
  for (Index feature = 0; feature < means.rows(); ++feature) {
    Index domain = 0;
    rows.observed_counts.row(feature).maxCoeff(&domain);
    center[feature] = means(feature, domain);
  }
  for (Index iteration = 0; iteration < kMeanIterationCount; ++iteration) {
    Matrix deviations = (means.colwise() - center).array().colwise() / scale.array();
    fill_conditional_means(shared, 0, patterns, deviations);
    patterns.for_each_value([&](Index feature, Index domain) {
      means(feature, domain) = center[feature] + (scale[feature] * deviations(feature, domain));
    });
    center = average_columns(means, Vector::Ones(means.cols()));
  }
}

Gaussians convert_to_input_units(Gaussians gaussians, Matrix means, const Vector& scale) {
  gaussians.means = SharedMatrix(std::move(means));
  gaussians.scale.array() *= scale.array();
  return gaussians;
}

ImputerModel make_imputer_model(CovarianceModel& model, const TrainingRows& rows,
                                Regularization regularization) {
  Matrix factors =
      rows.scale.replicate(1, rows.get_domain_count()) * rows.domain_scales.asDiagonal();
  Matrix means = rows.origins + factors.cwiseProduct(rows.shifts + model.get_mean_steps());
  if (rows.observed_counts.minCoeff() == 0)
    impute_unobserved_means(model, rows, regularization.shrinkage, means);
  Gaussians domains =
      convert_to_input_units(model.make_gaussians(regularization), means, rows.scale);
  if (rows.get_domain_count() == 1) return {std::move(domains), {}};

  // The pooled Gaussian includes the variance between domains, so it has its own scale.
  const Vector pooled_mean = average_columns(means, rows.row_counts);
  Matrix offsets = means.colwise() - pooled_mean;
  Vector pooled_scale = rows.scale;
  for (Index domain = 0; domain < offsets.cols(); ++domain) {
    const double weight = std::sqrt(rows.row_counts[domain] / rows.row_counts.sum());
    for (Index feature = 0; feature < offsets.rows(); ++feature)
      pooled_scale[feature] = std::hypot(pooled_scale[feature], weight * offsets(feature, domain));
  }
  offsets.array().colwise() /= pooled_scale.array();
  factors.array().colwise() /= pooled_scale.array();
  const Vector ridge =
      (regularization.shrinkage * rows.scale.cwiseQuotient(pooled_scale).array().square()) +
      kMinShrinkage;
  return {convert_to_input_units(model.pool_domains(factors, offsets, ridge), pooled_mean,
                                 pooled_scale),
          std::move(domains)};
}

void check_imputer_options(const ImputerOptions& options) {
  const double shrinkage = options.shrinkage.value_or(0);
  if (!(shrinkage >= 0 && shrinkage < kInfinity))
    throw std::invalid_argument("shrinkage must be finite and >= 0, got " +
                                std::to_string(shrinkage) + ".");
  if (options.max_iter < 1)
    throw std::invalid_argument("max_iter must be at least 1, got " +
                                std::to_string(options.max_iter) + ".");
  if (!(options.tol >= 0))
    throw std::invalid_argument("tol must be >= 0, got " + std::to_string(options.tol) + ".");
}

}  // namespace
}  // namespace imputation

void check_imputer_memory(Index n_samples, Index n_features, Index group_count) {
  // The rows, the locations of their missing values, and the sort's indices.
  double double_count = to_double(n_samples) * ((1.5 * to_double(n_features)) + 12);
  double_count += multiply_as_double(10, n_features, group_count);
  if (n_features <= kMaxFullCovarianceFeatures) {
    const Index segment_count =
        group_count + std::min(kTargetSegmentCount, n_samples / kImputationSegmentRows);
    double_count +=
        multiply_as_double((2 * segment_count) + (2 * group_count), n_features, n_features);
  } else {
    const Index rank = std::min(kMaxImputerRank, n_samples);
    double_count +=
        to_double(rank) * (multiply_as_double(6 + thread_count(), n_features + n_samples) +
                           multiply_as_double(3, group_count, rank));
  }
  require_memory(double_count, "the imputer's copy of the rows and its covariances");
}

ImputerFit fit_imputer(const GroupedRows& data, const ImputerOptions& options) {
  imputation::check_imputer_options(options);
  check_imputer_memory(data.rows(), data.cols(), data.groups());
  imputation::TrainingRows rows(data);
  std::optional<double> shrinkage = options.shrinkage;
  if (rows.hold_out_values(options.seed) == 0 && !shrinkage)
    shrinkage = imputation::kUnvalidatedShrinkage;
  const auto model = data.cols() > kMaxFullCovarianceFeatures
                         ? imputation::make_low_rank_covariance_model(rows)
                         : imputation::make_full_covariance_model(rows);
  const imputation::Regularization regularization =
      imputation::select_regularization(*model, rows, shrinkage);

  rows.restore_values();
  const bool is_complete = rows.get_missing_count() == 0;
  Index n_iter = 0;
  while (n_iter < options.max_iter) {
    const double change = model->run_iteration(regularization);
    ++n_iter;
    // The Gaussians of the first iteration do not include the held-out values yet.
    if (is_complete || (n_iter > 1 && change <= options.tol)) break;
  }

  return {imputation::make_imputer_model(*model, rows, regularization), rows.domain_of_group,
          regularization.shrinkage, regularization.prior_row_count, n_iter};
}

}  // namespace anchorpca
