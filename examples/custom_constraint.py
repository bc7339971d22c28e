"""Add constraints to the CVXPY model, solve it with any solver, and round the result."""

import cvxpy as cp

from spca_sdp import datasets, extract, formulate, sdp_pca

cov = datasets.pitprops()
print("Unconstrained", sdp_pca(cov, k=5).to_series().loc[lambda x: x != 0].round(3), sep="\n")

model = formulate(cov, k=5)
length = cov.feature_names.index("length")
extra = [
    model.Z >= 0,  # all loadings have one sign
    model.Z[length] == 0,  # the length of a prop is left out
]
problem = cp.Problem(model.objective, model.constraints + extra)
problem.solve(solver="SCS")

# Refitting would forget the constraints, so keep the loadings that Z gives.
component = extract(cov, model.Z.value, k=5, refit=False)
print("\nConstrained", component.to_series().loc[lambda x: x != 0].round(3), sep="\n")
print(
    f"\nVariance {component.variance:.3f}; the model's value is {problem.value * model.scale:.3f}"
)
