"""Every CVXPY formulation: plain problems to read, extend and solve."""
