"""What solves a relaxation on one working set: ADMM, or CVXPY with SCS."""
