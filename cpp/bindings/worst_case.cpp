#include "anchorpca/worst_case.hpp"

#include <string_view>

#include "convert.hpp"
#include "precision.hpp"

namespace anchorpca::bindings {
namespace {

Objective parse_objective(std::string_view name) {
  if (name == "variance") return Objective::kVariance;
  return name == "reconstruction" ? Objective::kReconstruction : Objective::kRegret;
}

py::dict run_worst_case_pca(const std::vector<Moments>& moments, Index n_components,
                            std::string_view objective, bool normalize,
                            const DomainOptions& domains, const std::string& precision,
                            double variance_fraction) {
  const WorstCaseOptions options{n_components, parse_objective(objective), normalize,
                                 domains,      parse_precision(precision), variance_fraction};
  const WorstCaseFit fit = call_without_gil([&] { return fit_worst_case_pca(moments, options); });
  const py::dict fields = to_dict(fit.linear);
  fields["loss"] = fit.loss;
  fields["lower_bound"] = fit.lower_bound;
  fields["domain_weights"] = to_array(fit.domain_weights);
  fields["has_converged"] = fit.has_converged;
  return fields;
}

}  // namespace

void bind_worst_case(py::module_& module) {
  module.def("fit_worst_case_pca", run_worst_case_pca, "moments"_a, py::kw_only(), "n_components"_a,
             "objective"_a, "normalize"_a, "domains"_a, "precision"_a = "auto",
             "variance_fraction"_a = 0.0);
}

}  // namespace anchorpca::bindings
