#include "anchorpca/imputation.hpp"

#include "convert.hpp"

namespace anchorpca::bindings {
namespace {

py::dict convert_gaussians(const Gaussians& gaussians) {
  return py::dict("means"_a = to_transposed_array(gaussians.means.view()),
                  "scale"_a = to_array(gaussians.scale),
                  "loadings"_a = to_transposed_array(gaussians.loadings.view()),
                  "precisions"_a = to_transposed_array(gaussians.precisions.view()));
}

// The result borrows from the arrays that it appends to `owners`.
Gaussians view_gaussians(const py::dict& fields, Index n_features,
                         std::vector<DoubleArray>& owners) {
  const auto view_field = [&](const char* name) {
    const auto matrix = view_transposed(owners.emplace_back(fields[name].cast<DoubleArray>()));
    return SharedMatrix::borrow(matrix.data(), matrix.rows(), matrix.cols(), matrix.rows());
  };
  Gaussians gaussians{view_field("means"), view_vector(fields["scale"].cast<DoubleArray>()),
                      view_field("loadings"), view_field("precisions")};
  const Index count = gaussians.means.cols();
  const Index size = gaussians.is_low_rank() ? gaussians.loadings.rows() : n_features;
  const SharedMatrix& precisions = gaussians.precisions;
  const bool is_valid =
      gaussians.means.rows() == n_features && gaussians.scale.size() == n_features &&
      (!gaussians.is_low_rank() || gaussians.loadings.cols() == n_features) &&
      precisions.rows() == size && (precisions.cols() == size || precisions.cols() == size * count);
  if (count > 0 && !is_valid) {
    throw py::value_error(
        "The shapes of means, scale, loadings and precisions do not match n_features=" +
        std::to_string(n_features) + ".");
  }
  return gaussians;
}

py::dict fit_gaussians(const GroupedRows& data, std::optional<double> shrinkage, Index max_iter,
                       double tol, std::uint64_t seed) {
  const ImputerFit fit =
      call_without_gil([&] { return fit_imputer(data, {shrinkage, max_iter, tol, seed}); });
  return py::dict("pooled"_a = convert_gaussians(fit.model.pooled),
                  "domains"_a = convert_gaussians(fit.model.domains),
                  "gaussian_of_group"_a = fit.gaussian_of_group, "shrinkage"_a = fit.shrinkage,
                  "prior_row_count"_a = fit.prior_row_count, "n_iter"_a = fit.n_iter);
}

py::array impute_rows(
    const Table& rows, const py::dict& pooled, const py::dict& domains,
    const py::array_t<Index, py::array::c_style | py::array::forcecast>& gaussian_of_row,
    bool as_float32) {
  std::vector<DoubleArray> owners;
  const ImputerModel model{view_gaussians(pooled, rows.cols, owners),
                           view_gaussians(domains, rows.cols, owners)};
  if (model.pooled.means.cols() != 1) throw py::value_error("pooled must hold one Gaussian.");
  const std::span<const Index> indices(gaussian_of_row.data(), gaussian_of_row.size());
  return make_result_array(rows.rows, rows.cols, as_float32,
                           [&](auto* result) { impute(rows, model, indices, result); });
}

}  // namespace

void bind_imputation(py::module_& module) {
  module.def("fit_imputer", fit_gaussians, "data"_a, py::kw_only(), "shrinkage"_a, "max_iter"_a,
             "tol"_a, "seed"_a);
  module.def("check_imputer_memory", check_imputer_memory, "n_samples"_a, "n_features"_a,
             "group_count"_a);
  module.def("impute", impute_rows, "rows"_a, "pooled"_a, "domains"_a, "gaussian_of_row"_a,
             "as_float32"_a);
}

}  // namespace anchorpca::bindings
