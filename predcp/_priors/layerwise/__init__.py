"""Define priors in which each layer's scale is measured against the network without that layer."""
