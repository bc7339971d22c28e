"""The CVXPY formulations, the engines and the working set."""
