// Counts with an exposure, fixed effects and an intercept for each group.
// The reference is the model without the groups, so eta0 is all the rest of the predictor.
functions {
  #include predcp.stanfunctions
}
data {
  int<lower=1> N;
  int<lower=0> D;
  int<lower=1> J;
  matrix[N, D] X;
  vector<lower=0>[N] exposure;
  array[N] int<lower=1, upper=J> group;
  array[N] int<lower=0> y;
}
transformed data {
  vector[3] kappa_prior = predcp_kappa_r2(0.5, 0.5);
}
parameters {
  real intercept;
  vector[D] beta;
  real<lower=0> sd_group;
  vector[J] z;
}
transformed parameters {
  vector[N] eta0 = log(exposure) + intercept + X * beta;
  real lprior = predcp_poisson_log_lpdf(sd_group | 1, eta0, kappa_prior) + normal_lpdf(intercept | 0, 5)
                + std_normal_lpdf(beta);
}
model {
  target += lprior;
  z ~ std_normal();
  y ~ poisson_log(eta0 + sd_group * z[group]);
}
generated quantities {
  real kappa = predcp_poisson_log_kappa(sd_group, 1, eta0);
  vector[N] log_lik;
  for (n in 1 : N) {
    log_lik[n] = poisson_log_lpmf(y[n] | eta0[n] + sd_group * z[group[n]]);
  }
}
