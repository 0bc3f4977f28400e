#include "methods/additive/decoder.hpp"

#include <stdexcept>
#include <string>

#include "data/row_blocks.hpp"
#include "kernels/product.hpp"

namespace anchorpca::additive {
namespace {

auto combine_coefficients(const Matrix& coefficients, Index first, const Array4d& weights) {
  return weights[0] * coefficients.col(first) + weights[1] * coefficients.col(first + 1) +
         weights[2] * coefficients.col(first + 2) + weights[3] * coefficients.col(first + 3);
}

// Calls `visit` with each row's index and latents, and the calling thread's decoder.
void for_each_latent_row(Stack layers, const Table& latents,
                         FunctionRef<void(Index, const double*, Decoder&)> visit) {
  if (latents.cols != layers.front().width()) {
    throw std::invalid_argument("latents has " + std::to_string(latents.cols) +
                                " columns, but the first layer has width " +
                                std::to_string(layers.front().width()) + ".");
  }
  const double work = multiply_as_double(32, layers.back().width(), layers.back().outputs() + 16);
  visit_blocks_in_parallel(latents, Vector(), work / to_double(latents.cols),
                           [&](Index first, MatrixRef block) {
                             Decoder decoder(layers);
                             for (Index i = 0; i < block.cols(); ++i) {
                               visit(first + i, block.col(i).data(), decoder);
                             }
                           });
}

}  // namespace

std::vector<Index> Layer::offsets() const {
  std::vector<Index> result(bases.size() + 1);
  for (Index j = 0; j < width(); ++j) result[j + 1] = result[j] + bases[j].size();
  return result;
}

void check_shapes(Stack layers) {
  if (layers.empty()) throw std::invalid_argument("layers must not be empty.");
  Index inputs = layers.front().width();
  for (const Layer& layer : layers) {
    const Matrix& axes = layer.principal_axes;
    const bool has_valid_axes =
        axes.size() == 0 || (axes.rows() == layer.outputs() && axes.cols() == inputs);
    if (inputs < 1 || !has_valid_axes || layer.width() != inputs || layer.scales.size() != inputs ||
        layer.coefficients.rows() != layer.outputs() ||
        layer.coefficients.cols() != layer.offsets().back()) {
      throw std::invalid_argument("The arrays of layer " + std::to_string(&layer - layers.data()) +
                                  " have inconsistent shapes.");
    }
    inputs = layer.outputs();
  }
}

Decoder::Decoder(Stack layers) : layers_(layers) {
  for (const Layer& layer : layers) states_.push_back({layer.offsets(), layer.mean, Matrix()});
}

const double* Decoder::run(const double* latents, bool with_tangents) {
  for (Index depth = 0; depth < std::ssize(layers_); ++depth) {
    const Layer& layer = layers_[depth];
    State& state = states_[depth];
    state.outputs = layer.mean;
    if (with_tangents) state.tangents.resize(layer.outputs(), layer.width());
    for (Index j = 0; j < layer.width(); ++j) {
      const LocalBasis local = layer.bases[j].evaluate(latents[j]);
      const Index first = state.offsets[j] + local.first;
      state.outputs += combine_coefficients(layer.coefficients, first, local.values);
      if (with_tangents)
        state.tangents.col(j) = combine_coefficients(layer.coefficients, first, local.derivatives);
    }
    latents = state.outputs.data();
  }
  return latents;
}

template <class Scalar>
void decode(Stack layers, const Table& latents, Scalar* rows) {
  const Index dim = layers.back().outputs();
  for_each_latent_row(layers, latents, [&](Index row, const double* point, Decoder& decoder) {
    const double* const outputs = decoder.run(point);
    for (Index i = 0; i < dim; ++i) rows[(row * dim) + i] = static_cast<Scalar>(outputs[i]);
  });
}

template void decode(Stack, const Table&, float*);
template void decode(Stack, const Table&, double*);

Matrix compute_layer_outputs(const Layer& layer, ConstMatrixRef latents) {
  Matrix outputs(latents.rows(), layer.outputs());
  for_each_latent_row({&layer, 1}, table_of(latents),
                      [&](Index row, const double* point, Decoder& decoder) {
                        const double* const values = decoder.run(point);
                        for (Index i = 0; i < outputs.cols(); ++i) outputs(row, i) = values[i];
                      });
  return outputs;
}

template <class Scalar>
void compute_tangents(Stack layers, const Table& latents, Scalar* derivatives) {
  const Index size = layers.back().outputs() * latents.cols;
  for_each_latent_row(layers, latents, [&](Index row, const double* point, Decoder& decoder) {
    decoder.run(point, true);
    Matrix chain = decoder.tangents(0);
    for (Index depth = 1; depth < std::ssize(layers); ++depth) {
      chain = multiply(decoder.tangents(depth), chain);
    }
    std::copy_n(chain.data(), size, derivatives + (row * size));
  });
}

template void compute_tangents(Stack, const Table&, float*);
template void compute_tangents(Stack, const Table&, double*);

template <class Scalar>
void evaluate_curves(const Layer& layer, ConstMatrixRef points, Scalar* values) {
  if (points.cols() != layer.width()) {
    throw std::invalid_argument("points has " + std::to_string(points.cols()) +
                                " columns, but the layer has " + std::to_string(layer.width()) +
                                " curves.");
  }
  const std::vector<Index> offsets = layer.offsets();
  Vector value(layer.outputs());
  for (Index j = 0; j < layer.width(); ++j) {
    check_interrupt();
    for (const double point : points.col(j)) {
      const LocalBasis local = layer.bases[j].evaluate(point);
      value = combine_coefficients(layer.coefficients, offsets[j] + local.first, local.values);
      values = std::copy_n(value.data(), value.size(), values);
    }
  }
}

template void evaluate_curves(const Layer&, ConstMatrixRef, float*);
template void evaluate_curves(const Layer&, ConstMatrixRef, double*);

Distances compute_squared_distances(Stack layers, const Table& rows, double latent_penalty) {
  const Matrix latents = encode(layers, rows, latent_penalty).latents;
  const Layer& outer = layers.back();
  Distances distances{Vector(rows.rows), Vector(rows.rows)};
  visit_blocks_in_parallel(
      rows, Vector(), multiply_as_double(32, outer.width()), [&](Index first, MatrixRef block) {
        Decoder decoder(layers);
        Vector point(latents.cols());
        for (Index i = 0; i < block.cols(); ++i) {
          point = latents.row(first + i);
          const Eigen::Map<const Vector> reconstruction(decoder.run(point.data()), rows.cols);
          distances.from_manifold[first + i] = (block.col(i) - reconstruction).squaredNorm();
          distances.from_mean[first + i] = (block.col(i) - outer.mean).squaredNorm();
        }
      });
  return distances;
}

}  // namespace anchorpca::additive
