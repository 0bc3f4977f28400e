#include "anchorpca/moments.hpp"

#include "convert.hpp"
#include "methods/checks.hpp"
#include "methods/precision/rounding_check.hpp"
#include "moments/scatter.hpp"
#include "precision.hpp"
#include "runtime/memory.hpp"
#include "runtime/task_recording.hpp"

namespace anchorpca::bindings {
namespace {

Moments make_moments(std::optional<Index> count, const DoubleArray& storage, bool is_factored,
                     double relative_error, std::optional<double> weight_sum) {
  return {.count = count.value_or(1),
          .storage = SharedMatrix(view_transposed(storage)),
          .form = is_factored ? ScatterForm::kFactor : ScatterForm::kDense,
          .is_count_known = count.has_value(),
          .relative_error = relative_error,
          .weight_sum = weight_sum};
}

py::array get_storage(const Moments& moments) {
  constexpr Index kSize = sizeof(double);
  const auto view = moments.storage.view();
  return py::array_t<double>({view.cols(), view.rows()}, {view.outerStride() * kSize, kSize},
                             view.data(), make_owner_capsule(moments.storage));
}

std::vector<Moments> generate_moments(Index count, double flops, FunctionRef<Moments(Index)> make) {
  std::vector<Moments> results(count);
  call_without_gil([&] { parallel_for(count, flops, [&](Index i) { results[i] = make(i); }); });
  return results;
}

std::vector<Moments> combine_each(const std::vector<std::vector<Moments>>& lists) {
  double value_count = 0;
  for (const std::vector<Moments>& parts : lists) {
    for (const Moments& part : parts) value_count += to_double(part.storage.view().size());
  }
  require_memory(value_count, "the merged moments");
  return generate_moments(std::ssize(lists), 16 * value_count,
                          [&](Index i) { return combine(lists[i]); });
}

std::vector<Moments> canonicalize_factors(const std::vector<Moments>& parts) {
  double flops = 0;
  for (const Moments& part : parts)
    flops += multiply_as_double(part.storage.view().size(), part.storage.cols(), 8);
  return generate_moments(std::ssize(parts), flops,
                          [&](Index i) { return canonicalize_factor(parts[i]); });
}

Moments convert_covariance(const DoubleArray& covariance, const DoubleArray& mean,
                           std::optional<Index> count, double precision, Index group) {
  const auto matrix = view_transposed(covariance);
  return call_without_gil([&] {
    return moments_from_covariance(matrix, view_vector(mean), count.value_or(0), precision, group);
  });
}

py::array compute_dense_covariance(const Moments& moments) {
  check_sample_count(moments, 0);
  return to_transposed_array(
      call_without_gil([&] { return make_covariance_operator(moments).to_dense(); }).view());
}

py::array stack_means(const std::vector<Moments>& parts) {
  Matrix means(parts.empty() ? 0 : parts[0].dim(), parts.size());
  for (Index e = 0; e < means.cols(); ++e) means.col(e) = parts[e].mean();
  return to_transposed_array(means);
}

}  // namespace

void bind_moments(py::module_& module) {
  // The classes are local because a process can load the modules of several instruction sets.
  py::class_<Moments>(module, "Moments", py::module_local())
      .def(py::init(&make_moments), py::kw_only(), "count"_a, "storage"_a, "is_factored"_a,
           "relative_error"_a = 0.0, "weight_sum"_a = py::none())
      .def_readonly("weight_sum", &Moments::weight_sum)
      .def("get_bounds",
           [](const Moments& self) { return to_transposed_array(self.bounds.view()); })
      .def("with_bounds",
           [](Moments self, const DoubleArray& bounds) {
             self.bounds = SharedMatrix(view_transposed(bounds));
             return self;
           })
      .def_readonly("relative_error", &Moments::relative_error)
      .def_property_readonly("count",
                             [](const Moments& self) -> std::optional<Index> {
                               if (!self.is_count_known) return std::nullopt;
                               return self.count;
                             })
      .def_property_readonly("storage", get_storage)
      .def_property_readonly("is_factored", &Moments::is_factored)
      .def_property_readonly("nbytes", [](const Moments& self) {
        return self.storage.view().size() * Index{sizeof(double)};
      });
  py::class_<DomainOptions>(module, "DomainOptions", py::module_local())
      .def(py::init<bool, bool, bool>(), py::kw_only(), "center"_a, "scale"_a, "weigh_by_count"_a);
  module.def(
      "accumulate",
      [](const GroupedRows& rows, const std::string& precision, double check_solve_count) {
        const MomentsOptions options{.precision = select_precision(rows, parse_precision(precision),
                                                                   rows.cols(), check_solve_count)};
        return call_without_gil([&] { return accumulate(rows, options); });
      },
      "rows"_a, py::kw_only(), "precision"_a = "double", "check_solve_count"_a = 0.0);
  module.def("start_task_recording", start_task_recording, "worker_count"_a);
  module.def("stop_task_recording", stop_task_recording);
  module.def(
      "accumulate_for_eigensolver",
      [](const GroupedRows& rows, Index n_components, Index group_solve_count,
         Index pooled_solve_count, const std::string& precision, double check_solve_count) {
        const EigenWorkload workload{n_components, group_solve_count, pooled_solve_count};
        const MomentsOptions options{.precision =
                                         select_precision(rows, parse_precision(precision),
                                                          n_components, check_solve_count)};
        return call_without_gil(
            [&] { return accumulate_for_eigensolver(rows, workload, options); });
      },
      "rows"_a, py::kw_only(), "n_components"_a, "group_solve_count"_a, "pooled_solve_count"_a,
      "precision"_a = "double", "check_solve_count"_a = 0.0);
  module.def("combine_each", combine_each, "lists"_a);
  module.def("canonicalize_factors", canonicalize_factors, "moments"_a);
  module.def("moments_from_covariance", convert_covariance, "covariance"_a, "mean"_a, py::kw_only(),
             "count"_a, "precision"_a, "group"_a);
  module.def("compute_covariance", compute_dense_covariance, "moments"_a);
  module.def("stack_means", stack_means, "moments"_a);
}

}  // namespace anchorpca::bindings
