"""The experiments of "Implicitly Bayesian Prediction Rules in Deep Learning", and two of our own."""
