"""Discriminants and principal components in a kernel's feature space."""
