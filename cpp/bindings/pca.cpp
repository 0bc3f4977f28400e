#include "anchorpca/pca.hpp"

#include "convert.hpp"
#include "precision.hpp"

namespace anchorpca::bindings {
namespace {

template <class Source>
void bind_pca_overload(py::module_& module) {
  module.def(
      "fit_pca",
      [](const Source& source, Index n_components, double variance_fraction, bool center,
         bool scale, bool alternating, const std::string& precision, bool select_by_evidence) {
        const PcaOptions options{n_components,
                                 variance_fraction,
                                 center,
                                 scale,
                                 alternating,
                                 parse_precision(precision),
                                 select_by_evidence};
        const PcaFit fit = call_without_gil([&] { return fit_pca(source, options); });
        py::dict fields = to_dict(fit.linear);
        fields["singular_values"] = to_array(fit.singular_values);
        fields["has_converged"] = fit.has_converged;
        fields["precision"] = get_precision_name(fit.precision);
        fields["noise_variance"] = fit.noise_variance;
        fields["n_samples"] = fit.n_samples;
        fields["may_have_dominant_row"] = fit.may_have_dominant_row;
        return fields;
      },
      "source"_a, py::kw_only(), "n_components"_a = 0, "variance_fraction"_a = 0.0, "center"_a,
      "scale"_a, "alternating"_a, "precision"_a = "auto", "select_by_evidence"_a = false);
}

}  // namespace

void bind_pca(py::module_& module) {
  bind_pca_overload<GroupedRows>(module);
  bind_pca_overload<std::vector<Moments>>(module);
}

}  // namespace anchorpca::bindings
