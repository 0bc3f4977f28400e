#pragma once

#include <memory>

#include "anchorpca/imputation.hpp"
#include "methods/imputation/training_rows.hpp"

namespace anchorpca::imputation {

// Added to every shrinkage, so that collinear features have a positive definite covariance.
inline constexpr double kMinShrinkage = 1e-10;

struct Regularization {
  double shrinkage;
  double prior_row_count = kInfinity;

  // Returns the weight of a domain's own covariance. The shared covariance has the remainder.
  double compute_own_weight(double row_count) const {
    return row_count / (row_count + prior_row_count);
  }
};

// The sufficient statistics of EM in one form of covariance. The returned Gaussians are in the
// units of the stored rows, and have no means. A new model has imputed every missing value by 0.
class CovarianceModel {
 public:
  explicit CovarianceModel(TrainingRows& rows)
      : rows_(rows), mean_steps_(Matrix::Zero(rows.get_feature_count(), rows.get_domain_count())) {}
  virtual ~CovarianceModel() = default;
  CovarianceModel(const CovarianceModel&) = delete;
  CovarianceModel& operator=(const CovarianceModel&) = delete;

  // Runs an M-step and an E-step. Returns the RMS change of the imputed values.
  virtual double run_iteration(Regularization regularization) = 0;
  // The M-step alone.
  virtual Gaussians make_gaussians(Regularization regularization) const = 0;
  // Returns one Gaussian for all rows, where a centred row y of domain e is mapped to
  // factors.col(e) * y + offsets.col(e), entry by entry, and `ridge` is added to the diagonal of
  // the covariance. It may overwrite the rows and the model.
  virtual Gaussians pool_domains(const Matrix& factors, const Matrix& offsets,
                                 const Vector& ridge) = 0;

  // The mean of each domain's stored rows.
  const Matrix& get_mean_steps() const { return mean_steps_; }

 protected:
  TrainingRows& rows_;
  Matrix mean_steps_;
};

std::unique_ptr<CovarianceModel> make_full_covariance_model(TrainingRows& rows);
std::unique_ptr<CovarianceModel> make_low_rank_covariance_model(TrainingRows& rows);

// Returns the inverse of a positive definite matrix, of which it reads the lower triangle.
Matrix invert_covariance(const Matrix& covariance);

}  // namespace anchorpca::imputation
