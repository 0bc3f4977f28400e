#pragma once

#include <span>

#include "anchorpca/detail/linear_fit.hpp"
#include "anchorpca/detail/table.hpp"
#include "anchorpca/moments.hpp"

namespace anchorpca {

struct PcrOptions {
  Index n_components = 0;  // An upper bound: directions without variance are dropped.
  double alpha = 0;        // Ridge shrinkage of the kept directions.
  bool center = true;
  bool scale = false;
  Precision precision = Precision::kAuto;  // In cross-validation, kAuto means kDouble.
};

// A prediction is response_mean + scores * gains. Fewer components keep the same leading gains.
struct PcrFit {
  LinearFit linear;
  Vector response_mean;
  Matrix gains;                              // Components by responses.
  Precision precision = Precision::kDouble;  // The one that was used.

  // Return the coefficients in the original units, one column per response, and their intercepts.
  Matrix compute_coefficients() const;
  Vector compute_intercepts(ConstMatrixRef coefficients) const;

  // Writes the coefficients for 1, 2, ... components in the original units: column
  // (count - 1) * n_responses + response of `coefficients`, and that entry of `intercepts`.
  void write_path(MatrixRef coefficients, Eigen::Ref<Vector> intercepts) const;
};

// `table` holds `n_features` columns of X and then the responses.
PcrFit fit_pcr(const Table& table, Index n_features, const PcrOptions& options);

// Returns each fold's mean squared error (a column) for 0, 1, ... components of the fit on all rows
// (the rows). A fold whose training rows lack some of those directions uses that many fewer
// components. If `training` is empty, `held_out` must partition the rows, and each fold trains on
// the merged moments of the others.
Matrix cross_validate_pcr(const Table& table, Index n_features, std::span<const RowSet> held_out,
                          std::span<const RowSet> training, const PcrOptions& options);

// Fixed-design excess risks for 0 ... p components (Bach, Learning Theory from First Principles).
struct ExcessRisk {
  Vector bias;
  Vector variance;
  Vector bound;
  Vector ridge_penalty;
  Vector ridge_bias;
  Vector ridge_variance;
};

ExcessRisk pcr_excess_risk(const Table& design, ConstVectorRef coefficients, double noise_variance);

}  // namespace anchorpca
