"""The choice of a budget's default divergence and prior on κ, for each kind of link."""
