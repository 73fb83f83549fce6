"""Tests of terms and of nested models, and the choice among them."""
