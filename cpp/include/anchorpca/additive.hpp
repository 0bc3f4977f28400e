#pragma once

// Additive component analysis (Murdock and De la Torre, CVPR 2017). Latent matrices have one row
// per observation.

#include <cstdint>
#include <span>
#include <vector>

#include "anchorpca/detail/splines.hpp"
#include "anchorpca/detail/table.hpp"
#include "anchorpca/parallel.hpp"

namespace anchorpca::additive {

// Computes outputs = mean + sum over j of curve_j(latent_j).
struct Layer {
  std::vector<SplineBasis> bases;
  Vector scales;  // Standard deviation of each latent; zero if it is constant.
  Vector mean;
  Matrix coefficients;  // The curves' coefficient vectors, one per column.
  // The training rows' principal axes, outputs x width. `encode` starts outliers from their scores.
  // Empty in inner layers and in models from version 0.1.0.
  Matrix principal_axes{};

  Index width() const { return std::ssize(bases); }
  Index outputs() const { return mean.size(); }
  // Returns each curve's first column in `coefficients`, followed by the column count.
  std::vector<Index> offsets() const;
};

// Layers from the innermost to the outermost. Each layer's outputs are the next one's latents.
using Stack = std::span<const Layer>;

// Throws std::invalid_argument unless the array sizes of all layers are consistent.
void check_shapes(Stack layers);

struct Settings {
  std::vector<Index> widths{2};
  double smoothing = 1e-4;
  Index n_knots = 20;
  double latent_penalty = 0.01;
  Index batch_size = 0;  // Zero selects a full-batch fit.
  Index max_iter = 200;
  double tol = 1e-3;  // Zero to run every iteration.
  std::uint64_t seed = 0;
};

struct Fit {
  std::vector<Layer> layers;
  std::vector<double> losses;  // Per row, after each iteration of the last stage.
  Index rows_seen = 0;
  double latent_penalty = 0;  // The value used; at most Settings::latent_penalty.
  bool converged = true;
};

enum class Stage : std::uint8_t { kLayer, kRefinement, kBatches };

// Called with the loss after every iteration, on the calling thread. It may throw to stop the fit.
using Progress = FunctionRef<void(Stage, double)>;

// The reconstruction error of `rows` is at most that of PCA with widths.front() components. A large
// minibatch fit may verify this on a sample only.
Fit fit(const Table& rows, const Settings& settings, Progress progress);

// Updates `previous` with `rows`, or calls `fit` if it has no layers. Returns only the new losses.
Fit partial_fit(Fit previous, const Table& rows, const Settings& settings, Progress progress);

// The latents of the nearest points that Gauss-Newton finds on the manifold, and each row's loss.
struct Encoding {
  Matrix latents;
  Vector losses;
};
Encoding encode(Stack layers, const Table& rows, double latent_penalty);

// Writes the manifold's points in row-major order.
template <class Scalar>
void decode(Stack layers, const Table& latents, Scalar* rows);

// Writes the derivatives of `decode`, in row-major order of rows, latents and features.
template <class Scalar>
void compute_tangents(Stack layers, const Table& latents, Scalar* derivatives);

// Evaluates curve j at column j of `points`. The output is row-major: curves, points, outputs.
template <class Scalar>
void evaluate_curves(const Layer& layer, ConstMatrixRef points, Scalar* values);

// Each row's squared distance from its reconstruction, and from the outermost layer's mean.
struct Distances {
  Vector from_manifold;
  Vector from_mean;
};
Distances compute_squared_distances(Stack layers, const Table& rows, double latent_penalty);

}  // namespace anchorpca::additive
