#include "anchorpca/anchor.hpp"

#include "anchorpca/validation.hpp"
#include "convert.hpp"
#include "precision.hpp"

namespace anchorpca::bindings {
namespace {

py::dict run_anchor_pca(const std::vector<Moments>& moments, Index n_components, double penalty,
                        std::optional<double> block_tolerance, const DomainOptions& domains,
                        const std::string& precision, double softness, double variance_fraction) {
  const AnchorOptions options{
      n_components, penalty,          block_tolerance, domains, parse_precision(precision),
      softness,     variance_fraction};
  const AnchorFit fit = call_without_gil([&] { return fit_anchor_pca(moments, options); });
  const py::dict fields = to_dict(fit.linear);
  fields["agreement"] = to_array(fit.agreement);
  fields["agreement_spectrum"] = to_array(fit.agreement_spectrum);
  fields["block_sizes"] = to_array(fit.block_sizes);
  fields["block_tolerance"] = fit.block_tolerance;
  fields["invariant_components"] = to_transposed_array(fit.invariant_components);
  fields["local_ranks"] = fit.local_ranks;
  return fields;
}

py::array run_default_penalties(const std::vector<Moments>& moments, const DomainOptions& domains) {
  return to_array(call_without_gil([&] { return compute_default_penalties(moments, domains); }));
}

py::array run_anchor_cross_validation(const std::vector<Moments>& moments,
                                      const DoubleArray& penalties, bool forward,
                                      Index n_components, std::optional<double> block_tolerance,
                                      const DomainOptions& domains, double softness) {
  const AnchorOptions options{.n_components = n_components,
                              .block_tolerance = block_tolerance,
                              .domains = domains,
                              .softness = softness};
  const Matrix scores = call_without_gil(
      [&] { return cross_validate_anchor(moments, options, view_vector(penalties), forward); });
  return to_transposed_array(scores.transpose());
}

}  // namespace

void bind_anchor(py::module_& module) {
  module.def("fit_anchor_pca", run_anchor_pca, "moments"_a, py::kw_only(), "n_components"_a,
             "penalty"_a, "block_tolerance"_a, "domains"_a, "precision"_a = "auto",
             "softness"_a = 0.0, "variance_fraction"_a = 0.0);
  module.def("compute_default_penalties", run_default_penalties, "moments"_a, py::kw_only(),
             "domains"_a);
  module.def("cross_validate_anchor", run_anchor_cross_validation, "moments"_a, py::kw_only(),
             "penalties"_a, "forward"_a, "n_components"_a, "block_tolerance"_a, "domains"_a,
             "softness"_a = 0.0);
}

}  // namespace anchorpca::bindings
