"""Model matrices that keep factors as codes, and the factorisation of their cross-products."""
