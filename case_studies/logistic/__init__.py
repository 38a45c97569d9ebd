"""Horseshoe logistic regression on three small data sets, after Table 1 of Nalisnick's slides."""
