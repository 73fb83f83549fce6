"""Least-squares classification and the perceptron."""
