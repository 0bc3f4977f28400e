#pragma once

#include <vector>

#include "anchorpca/additive.hpp"

namespace anchorpca::additive {

// Evaluates the layers at one latent vector. Not thread-safe.
class Decoder {
 public:
  explicit Decoder(Stack layers);

  // Returns the last layer's outputs, valid until the next call, or `latents` if there are no
  // layers.
  const double* run(const double* latents, bool with_tangents = false);
  // One layer's Jacobian from the last run, with one column per latent.
  const Matrix& tangents(Index depth) const { return states_[depth].tangents; }

 private:
  struct State {
    std::vector<Index> offsets;
    Vector outputs;
    Matrix tangents;
  };

  Stack layers_;
  std::vector<State> states_;
};

// Returns the layer's outputs, one row per row of `latents`.
Matrix compute_layer_outputs(const Layer& layer, ConstMatrixRef latents);

}  // namespace anchorpca::additive
