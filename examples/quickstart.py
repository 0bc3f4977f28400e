"""Fit on three simulated domains, then measure the explained variance on three unseen ones."""

import anchorpca_native as ap
from anchorpca_native.datasets import make_domains

# Each domain varies most along six directions. Four of them are the same in every domain.
data = make_domains(
    1000, n_domains=6, n_features=30, n_components=6, n_shared=4, regime="hard", random_state=0
)
seen = data.domains < 3
X, domains = data.X[seen], data.domains[seen]
X_new, new_domains = data.X[~seen], data.domains[~seen]

pooled = ap.AnchorPCA(n_components=6, penalty=0).fit(X, domains=domains)
anchor = ap.AnchorPCA(n_components=6).fit(X, domains=domains)

print("Explained variance  Seen domains  Unseen domains")
for name, model in {"Pooled PCA": pooled, "Anchor PCA": anchor}.items():
    seen_score, unseen_score = (
        model.score(X, domains=domains),
        model.score(X_new, domains=new_domains),
    )
    print(f"{name:18}  {seen_score:12.1%}  {unseen_score:14.1%}")

print(f"\nAnchor PCA finds {anchor.invariant_dim_} directions that all domains share.\n")
print(anchor.evaluate(X_new, domains=new_domains))
