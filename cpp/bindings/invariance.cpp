#include "anchorpca/invariance.hpp"

#include "convert.hpp"

namespace anchorpca::bindings {
namespace {

py::dict run_invariance_tests(const std::vector<Moments>& moments, py::handle sum_products,
                              py::handle compute_p_value, Index n_components, double alpha,
                              bool scale, Index draws, std::uint64_t seed) {
  const InvarianceOptions options{n_components, alpha, scale, draws, seed};
  const auto call_upper_tail = [&](const DimensionTest& test) {
    const ScopedGilAcquire guard;
    return compute_p_value(test.statistic, test.degrees, test.score).cast<double>();
  };
  const auto call_sum_products = [&](std::span<const Matrix> whitening_matrices) {
    const ScopedGilAcquire guard;
    py::list arrays;
    for (const Matrix& matrix : whitening_matrices) arrays.append(to_transposed_array(matrix));
    return Vector(view_vector(sum_products(arrays).cast<DoubleArray>()));
  };
  const InvariantSubspace result = call_without_gil([&] {
    return sum_products.is_none()
               ? find_invariant_subspace(moments, nullptr, options, call_upper_tail)
               : find_invariant_subspace(moments, call_sum_products, options, call_upper_tail);
  });
  py::list tests;
  for (const DimensionTest& test : result.tests)
    tests.append(py::make_tuple(test.dim, test.statistic, test.degrees, test.p_value));
  py::dict fields;
  fields["components"] = to_transposed_array(result.components);
  fields["tests"] = tests;
  fields["kurtosis"] = to_array(result.kurtosis);
  fields["has_converged"] = result.has_converged;
  return fields;
}

py::array run_score_products(const GroupedRows& rows, const DoubleArray& means,
                             const std::vector<DoubleArray>& arrays, Index n_components) {
  std::vector<Matrix> matrices;
  matrices.reserve(arrays.size());
  for (const DoubleArray& array : arrays) matrices.emplace_back(view_transposed(array));
  const auto mean_columns = view_transposed(means);
  return to_array(call_without_gil(
      [&] { return sum_score_products(rows, mean_columns, matrices, n_components); }));
}

}  // namespace

void bind_invariance(py::module_& module) {
  module.def("find_invariant_subspace", run_invariance_tests, "moments"_a, py::kw_only(),
             "sum_score_products"_a, "compute_p_value"_a, "n_components"_a, "alpha"_a, "scale"_a,
             "draws"_a, "seed"_a);
  module.def("sum_score_products", run_score_products, "rows"_a, "means"_a, "whitening_matrices"_a,
             py::kw_only(), "n_components"_a);
}

}  // namespace anchorpca::bindings
