"""Estimators and their solvers: auctions in, a policy out."""
