// Additive component analysis. A layer is passed as a dict of arrays, which is also how fitted
// estimators store it.

#include "anchorpca/additive.hpp"
#include "convert.hpp"

namespace anchorpca::bindings {
namespace {

using additive::Layer;

Layer parse_layer(py::handle arrays) {
  const auto knots = arrays["knots"].cast<DoubleArray>();
  Layer layer{{},
              view_vector(arrays["scales"].cast<DoubleArray>()),
              view_vector(arrays["mean"].cast<DoubleArray>()),
              view_transposed(arrays["coefficients"].cast<DoubleArray>())};
  if (arrays.contains("principal_axes")) {
    layer.principal_axes = view_transposed(arrays["principal_axes"].cast<DoubleArray>());
  }
  Index offset = 0;
  for (const py::handle item : arrays["knot_counts"].attr("tolist")()) {
    const auto count = item.cast<Index>();
    if (count < 0 || count > knots.size() - offset) break;  // check_shapes reports it.
    layer.bases.emplace_back(view_vector(knots).segment(offset, count));
    offset += count;
  }
  additive::check_shapes({&layer, 1});
  return layer;
}

std::vector<Layer> parse_stack(const py::list& layers) {
  std::vector<Layer> stack;
  for (const py::handle arrays : layers) stack.push_back(parse_layer(arrays));
  additive::check_shapes(stack);
  return stack;
}

py::dict to_arrays(const Layer& layer) {
  std::vector<Index> counts;
  Vector knots(layer.coefficients.cols());
  Index offset = 0;
  for (const SplineBasis& basis : layer.bases) {
    counts.push_back(basis.knots().size());
    knots.segment(offset, counts.back()) = basis.knots();
    offset += counts.back();
  }
  py::dict arrays("mean"_a = to_array(layer.mean), "scales"_a = to_array(layer.scales),
                  "knots"_a = to_array(knots.head(offset)), "knot_counts"_a = to_array(counts),
                  "coefficients"_a = to_transposed_array(layer.coefficients));
  if (layer.principal_axes.size() > 0)
    arrays["principal_axes"] = to_transposed_array(layer.principal_axes);
  return arrays;
}

py::dict fit_layers(const Table& rows, std::vector<Index> widths, double smoothing, Index n_knots,
                    double latent_penalty, Index batch_size, Index max_iter, double tol,
                    std::uint64_t seed, py::handle progress, const py::list& layers,
                    Index rows_seen, double fitted_latent_penalty) {
  const additive::Settings settings{std::move(widths), smoothing, n_knots, latent_penalty,
                                    batch_size,        max_iter,  tol,     seed};
  const auto report_loss = [&](additive::Stage stage, double loss) {
    if (progress.is_none()) return;
    const ScopedGilAcquire guard;
    progress(static_cast<int>(stage), loss);
  };
  additive::Fit fit{layers.empty() ? std::vector<Layer>() : parse_stack(layers),
                    {},
                    rows_seen,
                    fitted_latent_penalty};
  fit = call_without_gil(
      [&] { return additive::partial_fit(std::move(fit), rows, settings, report_loss); });
  py::list fitted_layers;
  for (const Layer& layer : fit.layers) fitted_layers.append(to_arrays(layer));
  return py::dict("layers"_a = fitted_layers, "losses"_a = fit.losses,
                  "rows_seen"_a = fit.rows_seen, "latent_penalty"_a = fit.latent_penalty,
                  "converged"_a = fit.converged);
}

py::array encode_rows(const py::list& layers, const Table& rows, double penalty, bool as_float32) {
  const std::vector<Layer> stack = parse_stack(layers);
  const Index width = stack.front().width();
  return make_result_array(rows.rows, width, as_float32, [&]<class Scalar>(Scalar* out) {
    Eigen::Map<Eigen::MatrixX<Scalar>>(out, width, rows.rows) =
        additive::encode(stack, rows, penalty).latents.transpose().cast<Scalar>();
  });
}

py::array decode_rows(const py::list& layers, const Table& latents, bool as_float32) {
  const std::vector<Layer> stack = parse_stack(layers);
  return make_result_array(latents.rows, stack.back().outputs(), as_float32,
                           [&](auto* out) { additive::decode(stack, latents, out); });
}

py::array compute_row_tangents(const py::list& layers, const Table& latents, bool as_float32) {
  const std::vector<Layer> stack = parse_stack(layers);
  const Index dim = stack.back().outputs();
  return make_result_array(latents.rows * latents.cols, dim, as_float32,
                           [&](auto* out) { additive::compute_tangents(stack, latents, out); })
      .reshape({latents.rows, latents.cols, dim});
}

py::tuple compute_row_distances(const py::list& layers, const Table& rows, double penalty) {
  const std::vector<Layer> stack = parse_stack(layers);
  const auto result =
      call_without_gil([&] { return additive::compute_squared_distances(stack, rows, penalty); });
  return py::make_tuple(to_array(result.from_manifold), to_array(result.from_mean));
}

py::array evaluate_layer_curves(py::handle arrays, const DoubleArray& points) {
  const Layer layer = parse_layer(arrays);
  const auto columns = view_transposed(points);
  return make_result_array(points.size(), layer.outputs(), false,
                           [&](auto* out) { additive::evaluate_curves(layer, columns, out); })
      .reshape({columns.cols(), columns.rows(), layer.outputs()});
}

}  // namespace

void bind_additive(py::module_& module) {
  module.def("fit_additive", fit_layers, "rows"_a, py::kw_only(), "widths"_a, "smoothing"_a,
             "n_knots"_a, "latent_penalty"_a, "batch_size"_a, "max_iter"_a, "tol"_a, "seed"_a,
             "progress"_a, "layers"_a = py::list(), "rows_seen"_a = 0,
             "fitted_latent_penalty"_a = 0.0);
  module.def("encode", encode_rows);
  module.def("decode", decode_rows);
  module.def("compute_tangents", compute_row_tangents);
  module.def("compute_squared_distances", compute_row_distances);
  module.def("evaluate_curves", evaluate_layer_curves);
}

}  // namespace anchorpca::bindings
