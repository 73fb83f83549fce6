"""Penalised fits read as posteriors: the choice of prior, the evidence and predictions."""
