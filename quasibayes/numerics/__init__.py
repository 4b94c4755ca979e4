"""Newton's method, differences and quadrature."""
