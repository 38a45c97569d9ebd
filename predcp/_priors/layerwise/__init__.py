"""Layer-wise priors: each layer's scale is measured against the network without that layer."""
